-- The customers that the model did not train on.
SELECT * FROM {{ ref('customers') }} WHERE year(signed_up) >= 2025
