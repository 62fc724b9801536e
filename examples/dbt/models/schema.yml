models:
  - name: churn_scores
    columns:
      - name: customer_id
        data_tests: [unique]
      - name: prediction
        data_tests: [not_null]
