SELECT id FROM customers WHERE shop = {{ order.id }}
