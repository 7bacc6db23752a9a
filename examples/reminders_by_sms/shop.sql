CREATE TABLE invoices (number text PRIMARY KEY, phone text, amount numeric, due date, paid boolean);

INSERT INTO invoices VALUES
    ('0001', '+15555550101', 1234.50, '2020-01-31', false),
    ('0002', '+15555550102', 80.00, '2020-02-29', true),
    ('0003', '+15555550103', 2.00, '2020-03-31', false),
    ('0004', '+15555550104', 19.99, '2020-04-30', false);
