"""Twenty model-written tasks over the demo, each with a script that does it and what must hold afterwards."""

from dataclasses import dataclass, field


@dataclass
class Task:
    text: str
    script: str
    # For each record that must be new or changed, the members that it must have. No other may change.
    changes: dict = field(default_factory=dict)
    # The values that the result must hold, in any shape.
    answer: list = field(default_factory=list)


def refunded(*ids, **more):
    return {f"order {id}": {"status": "refunded", **more} for id in ids}


def closed(*ids, **more):
    return {f"ticket {id}": {"status": "closed", **more} for id in ids}


TASKS = [
    Task(
        "Refund order 4.",
        "result = shop.order_refund(id=4)['status']",
        refunded(4),
    ),
    Task(
        "Close ticket 7.",
        "result = helpdesk.ticket_close(id=7)['status']",
        closed(7),
    ),
    Task(
        "Order three stoneware mugs for customer c-105.",
        """sku = next(p['sku'] for p in shop.product_list() if 'mug' in p['name'])
result = shop.order_create(sku=sku, quantity=3, customer='c-105')['id']""",
        {"order 9": {"sku": "MUG-1", "quantity": 3, "customer": "c-105"}, "product MUG-1": {"stock": 117}},
    ),
    Task(
        "Refund every order from the last seven days that has an open damage ticket.",
        """from datetime import date, timedelta
recent = {o['id'] for o in shop.order_list(since=date.today() - timedelta(days=7))}
tickets = helpdesk.ticket_list(status='open', category='damage')
result = [shop.order_refund(id=t['order_id'])['id'] for t in tickets if t['order_id'] in recent]""",
        refunded(3, 5),
    ),
    Task(
        "Reply 'We are looking into it.' to every open damage ticket.",
        """tickets = helpdesk.ticket_list(status='open', category='damage')
result = [helpdesk.ticket_reply(id=t['id'], text='We are looking into it.')['id'] for t in tickets]""",
        {f"ticket {id}": {"replies": ["We are looking into it."]} for id in [1, 3, 5]},
    ),
    Task(
        "Close every open ticket that is about an order of customer c-101.",
        """ids = {o['id'] for o in shop.order_list(customer='c-101')}
tickets = helpdesk.ticket_list(status='open')
result = [helpdesk.ticket_close(id=t['id'])['id'] for t in tickets if t['order_id'] in ids]""",
        closed(1),
    ),
    Task(
        "Refund all orders of customer c-102 that are not refunded yet, with the reason 'goodwill'.",
        """orders = [o for o in shop.order_list(customer='c-102') if o['status'] != 'refunded']
result = [shop.order_refund(id=o['id'], reason='goodwill')['id'] for o in orders]""",
        refunded(6, refund_reason="goodwill"),
    ),
    Task(
        "For the order in ticket 5, order the same product and quantity again for the same customer.",
        """o = shop.order_get(id=helpdesk.ticket_get(id=5)['order_id'])
result = shop.order_create(sku=o['sku'], quantity=o['quantity'], customer=o['customer'])['id']""",
        {"order 9": {"sku": "POT-2", "quantity": 2, "customer": "c-104"}, "product POT-2": {"stock": 33}},
    ),
    Task(
        "Open a delivery ticket with the subject 'Not shipped' for each order whose status is placed.",
        """result = [
    helpdesk.ticket_create(subject='Not shipped', category='delivery', order_id=o['id'])['id']
    for o in shop.order_list(status='placed')
]""",
        {"ticket 8": {"subject": "Not shipped", "category": "delivery", "order_id": 8}},
    ),
    Task(
        "Order all the remaining stock of the most expensive product for customer c-106.",
        """p = max(shop.product_list(), key=lambda p: p['price_cents'])
result = shop.order_create(sku=p['sku'], quantity=p['stock'], customer='c-106')['id']""",
        {"order 9": {"sku": "KET-4", "quantity": 4, "customer": "c-106"}, "product KET-4": {"stock": 0}},
    ),
    Task(
        "Answer each open question ticket with 'Yes.' and then close it.",
        """result = [t['id'] for t in helpdesk.ticket_list(status='open', category='question')]
for id in result:
    helpdesk.ticket_reply(id=id, text='Yes.')
    helpdesk.ticket_close(id=id)""",
        closed(7, replies=["Yes."]),
    ),
    Task(
        "For each open damage ticket whose order cost more than 50 euros, refund it and close the ticket.",
        """result = []
for t in helpdesk.ticket_list(status='open', category='damage'):
    if shop.order_get(id=t['order_id'])['total_cents'] > 5000:
        result.append(shop.order_refund(id=t['order_id'])['id'])
        helpdesk.ticket_close(id=t['id'])""",
        refunded(3, 5) | closed(3, 5),
    ),
    Task(
        "Close the oldest open ticket.",
        """oldest = min(helpdesk.ticket_list(status='open'), key=lambda t: t['opened_on'])
result = helpdesk.ticket_close(id=oldest['id'])['id']""",
        closed(1),
    ),
    Task(
        "Refund orders 1, 2 and 3. Skip any that is refunded already.",
        """result = [id for id in [1, 2, 3] if shop.order_get(id=id)['status'] != 'refunded']
for id in result:
    shop.order_refund(id=id)""",
        refunded(1, 3),
    ),
    Task(
        "Open a question ticket with the subject 'Feedback' for each delivered order that has no ticket.",
        """known = {t['order_id'] for t in helpdesk.ticket_list()}
result = [
    helpdesk.ticket_create(subject='Feedback', category='question', order_id=o['id'])['id']
    for o in shop.order_list(status='delivered') if o['id'] not in known
]""",
        {"ticket 8": {"subject": "Feedback", "category": "question", "order_id": 6}},
    ),
    Task(
        "What is the total, in cents, of all orders that are not refunded?",
        "result = sum(o['total_cents'] for o in shop.order_list() if o['status'] != 'refunded')",
        answer=[39850],
    ),
    Task(
        "Which customer has spent the most?",
        """from collections import Counter
spent = Counter()
for o in shop.order_list():
    spent[o['customer']] += o['total_cents'] * (o['status'] != 'refunded')
result = spent.most_common(1)[0][0]""",
        answer=["c-103"],
    ),
    Task(
        "Which customers have an open damage ticket?",
        """tickets = helpdesk.ticket_list(status='open', category='damage')
result = sorted({shop.order_get(id=t['order_id'])['customer'] for t in tickets})""",
        answer=["c-101", "c-103", "c-104"],
    ),
    Task(
        "Give the name of the product with the most damage tickets.",
        """from statistics import mode
sku = mode(shop.order_get(id=t['order_id'])['sku'] for t in helpdesk.ticket_list(category='damage'))
result = next(p['name'] for p in shop.product_list() if p['sku'] == sku)""",
        answer=["Glass teapot"],
    ),
    Task(
        "What is the whole stock worth, in cents?",
        "result = sum(p['price_cents'] * p['stock'] for p in shop.product_list())",
        answer=[714500],
    ),
]
