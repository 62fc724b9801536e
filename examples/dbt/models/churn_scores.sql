-- depends_on: {{ ref('churn_tree') }}
SELECT customer_id, prediction, p_yes
FROM churn('{{ ref("customers") }}')
WHERE year(signed_up) >= 2025
