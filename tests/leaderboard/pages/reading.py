"""Making results, and reading pages as their users do."""

import html
import json
import re

from tests.payloads import case_payload

HOSTILE = "<img src=x onerror=alert(1)>\"'|=1+1 \x1b]0;\u202e</script>"


def entry(name, times, device="gpu", **overrides):
    """The overrides of a document in which `name` took these times, by case."""
    return {
        "implementation": {"name": name},
        "device": {"name": device},
        "cases": [
            time_s if isinstance(time_s, dict) else case_payload(case, time_s)
            for case, time_s in times.items()
        ],
        **overrides,
    }


def failure(case, error="wrong output at [3]"):
    return case_payload(case, correctness="failed", accept=False, error=error)


def get(client, path, status=200, **query):
    response = client.get(path, query) if query else client.get(path)
    assert response.status_code == status, response.content.decode()[-1500:]
    return response.content.decode()


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def answer(page):
    return plain(re.search(r'<p class="answer">(.*?)</p>', page, re.DOTALL)[1])


def link(page, text):
    found = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page, re.DOTALL)
    return html.unescape(next(href for href, label in found if plain(label) == text))


def rows(client, path, table, **query):
    return json.loads(get(client, path, export="json", table=table, **query))["rows"]


def column(found, key):
    return [row[key] for row in found]


def chart(page, name):
    pattern = rf'id="{name}-chart".*?<script type="application/json">(.*?)</script>'
    return json.loads(re.search(pattern, page, re.DOTALL)[1])
