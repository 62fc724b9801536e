name: churn
profile: churn

models:
  churn:
    +materialized: table
