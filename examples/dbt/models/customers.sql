-- Stands in for your own tables.
SELECT * FROM read_csv('../../fixtures/customers.csv', types = {'churned': 'VARCHAR'})
