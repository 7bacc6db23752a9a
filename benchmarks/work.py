"""The work that every contender does: for each record a GET, a template and a POST."""

from dataclasses import dataclass

from jinja2 import Template

PAGE = 1000
LETTER = "Dear {{ customer.name }}, your statement is ready. {{ cms.offer }}"
_letter = Template(LETTER)


@dataclass(frozen=True)
class Shape:
    orders: int
    size: int
    delay: float = 0
    """Seconds that a delivery takes."""
    hang: float = 0
    """Seconds that every hundredth takes instead."""

    @property
    def records(self):
        return self.orders * self.size


def customer(number):
    return {"id": number, "name": f"Customer {number}", "email": f"c{number}@example.com"}


def document(customer, cms):
    return {
        "id": customer["id"],
        "to": customer["email"],
        "text": _letter.render(customer=customer, cms=cms),
    }


def job(base, concurrency=100):
    """Defaults throughout, and a receiver that does not deduplicate."""
    return f"""
name = "bench"
once_per = "run"
orders.url = "{base}/orders"
customers.url = "{base}/customers/{{{{ order.id }}}}"
customers.items = "data"
customers.next = {{ cursor = "next", param = "from" }}
lookups.cms.url = "{base}/cms/{{{{ customer.id }}}}"
deliver.url = "{base}/messages"
deliver.concurrency = {concurrency}
deliver.json.id = "{{{{ customer.id }}}}"
deliver.json.to = "{{{{ customer.email }}}}"
deliver.json.text = "{LETTER}"
"""
