-- Fails, and so stops churn_scores from being built, if the model ranks recent customers badly.
-- depends_on: {{ ref('churn_tree') }}
SELECT metric, value, baseline
FROM churn_evaluate('{{ ref("recent_customers") }}')
WHERE metric = 'auc' AND COALESCE(value, 0) < {{ var('minimum_auc', 0.6) }}
