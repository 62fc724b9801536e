"""The commands, with --db naming a PostgreSQL server."""

from sqltree.cli.main import main


def test_fit_and_predict(postgres, postgres_url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    db = ["--db", postgres_url]
    rows = "SELECT x, CASE WHEN x > 2 THEN 'a,b' ELSE 'c' END AS y FROM generate_series(1, 4) AS x"
    fit = ["fit", "id3", rows, "--target", "y", "--no-prune", "-o", "m.json", "--log-sql", "l.sql"]
    assert main([*fit, *db]) == 0
    assert main(["predict", "m.json", rows, "--into", "scored", *db]) == 0
    assert main(["predict", "m.json", "SELECT x FROM scored", "-o", "s.csv", *db]) == 0
    assert main(["predict", "m.json", "scored", "-o", "s.parquet", "--prefix", "m_", *db]) == 1
    said = "".join(capsys.readouterr())
    assert main(["predict", "m.json", "SELECT x FROM scored", *db]) == 0
    expected = 'x,prediction\n1,c\n2,c\n3,"a,b"\n4,"a,b"\n'
    assert capsys.readouterr().out == (tmp_path / "s.csv").read_text() == expected
    password = postgres_url.split(":")[2].partition("@")[0]
    assert (
        password not in said + (tmp_path / "m.json").read_text() + (tmp_path / "l.sql").read_text()
    )
