-- depends_on: {{ ref('churn_tree') }}
SELECT customer_id, prediction, p_yes
FROM churn('{{ ref("recent_customers") }}')
