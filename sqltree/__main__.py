from sqltree.cli.main import main

raise SystemExit(main())
