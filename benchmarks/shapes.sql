-- Other shapes of table, built on the macros of tables.sql.

CREATE OR REPLACE MACRO long_strings(n, seed) AS TABLE
WITH k AS (
    SELECT i, skewed(i, seed, 0, 3000) a, skewed(i, seed, 1, 8000) b, skewed(i, seed, 2, 200) c,
        skewed(i, seed, 3, 40) d, skewed(i, seed, 4, 2000) e, skewed(i, seed, 5, 7) f
    FROM range(n) r(i)
), s AS (
    SELECT *, 1.5 * (a < 30)::INTEGER + (c % 3 = 0)::INTEGER - 0.8 * (d % 2) + 0.3 * f - 1 AS signal
    FROM k
)
SELECT 'catalogue/department/aisle/' || md5(COLUMNS('^[a-f]$')::TEXT),
    coin(i, seed, signal) AS label, signal AS amount
FROM s;

CREATE OR REPLACE MACRO heavy_tails(n, seed) AS TABLE
SELECT CASE WHEN hash(COLUMNS('^x'), 1) % 10 >= 4 THEN sinh(3 * COLUMNS('^x') / (1 + abs(COLUMNS('^x')) / 9)) END,
    label, amount
FROM bench_num(n, seed);

CREATE OR REPLACE MACRO sorted_rows(n, seed) AS TABLE
FROM bench_num(n, seed) ORDER BY label, x9;

CREATE OR REPLACE MACRO many_classes(n, seed) AS TABLE
SELECT * REPLACE (
    (floor(x0 * 5) * 10 + floor(least(greatest(5 + 2 * x8 + x9 + x10 / 3, 0), 9)))::INTEGER AS label
)
FROM bench_num(n, seed);

CREATE OR REPLACE MACRO some_classes(n, seed, k) AS TABLE
SELECT x0, x1, x8, x9, x16, amount,
    (floor(x0 * k / 5) * 5 + floor(least(greatest(2.5 + x8 + x10 / 2, 0), 4)))::INTEGER AS label
FROM bench_num(n, seed);

CREATE OR REPLACE MACRO many_nulls(n, seed) AS TABLE
SELECT CASE WHEN hash(COLUMNS('^x'), 1) % 10 >= 4 THEN COLUMNS('^x') END, label, amount
FROM bench_num(n, seed);
