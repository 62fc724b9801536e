"""Trains on the customers who signed up before 2025. The table that it makes lists the nodes."""

import sqltree


def model(dbt, session):
    customers = dbt.ref("customers").sql_query()
    # The session is dbt's own wrapper. Its cursor is a plain DuckDB connection.
    with session.cursor() as con:
        nodes = sqltree.run(
            f"""
            CREATE OR REPLACE MODEL churn
            OPTIONS (algorithm = 'cart', target = 'churned', max_depth = 4, proba = true) AS
            SELECT * EXCLUDE (customer_id) FROM ({customers}) WHERE year(signed_up) < 2025;

            SELECT node, predicate, rows, prediction FROM sqltree_nodes WHERE model = 'churn';
            """,
            con=con,
        )
    return nodes
