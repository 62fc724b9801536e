churn:
  target: local
  outputs:
    local:
      type: duckdb
      path: churn.duckdb
