"""What is wrong with a job's function, said before anything is sent."""

import secrets
import sys

import pytest

from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs import preview, read_job
from fanfold_jobs.calls import importing

ROWS = "def rows(): return [{'id': 1}]\n"
SEND = "def send(): pass\n"


@pytest.fixture
def previewed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(importing, "_offered", {})

    async def write_and_preview(code, deliver="", source="", module=None):
        module = module or f"m{secrets.token_hex(4)}"
        (tmp_path / f"{module}.py").write_text(code)
        deliver = deliver if "python" in deliver else f'python = "{module}:send"\n{deliver}'
        (path := tmp_path / "job.toml").write_text(
            f'name = "a"\n[customers]\npython = "{module}:rows"\n{source}\n[deliver]\n{deliver}'
        )
        return await preview(read_job(path))

    return write_and_preview


@pytest.mark.parametrize(
    ("code", "deliver", "words"),
    [
        ("", "", "has no function send"),
        ("def send(custmer): pass", "", "did you mean customer"),
        ("def send(key, /): pass", "", "positional"),
        ("def send(): yield", "", "only a source may be a generator"),
        ("import no_such_driver", "", r"'no_such_driver' \(m\w+.py, line 2\)"),
        ("raise SystemExit(3)", "", "SystemExit: 3"),
        ("def send(:", "", "SyntaxError"),
        (SEND, "args.to = 1", "unexpected keyword argument 'to'"),
        (SEND, "args.key = 1", "two arguments named key"),
        (SEND, 'args.to = "{{ custmer }}"', "deliver.args.to uses custmer"),
        (SEND, 'url = "http://127.0.0.1"', "deliver.url is not a known key"),
        (SEND, 'python = "shop.py:send"', 'must be "module:function"'),
        (SEND, 'python = "{{ params.module }}:send"', 'must be "module:function"'),
    ],
)
async def test_a_function_that_cannot_be_called_is_refused(previewed, code, deliver, words):
    with pytest.raises(UsageError, match=words):
        await previewed(ROWS + code, deliver)


async def test_a_module_that_python_has_too_is_not_mistaken_for_it(previewed):
    with pytest.raises(UsageError, match="rename the job's module"):
        await previewed(ROWS + SEND, module="email")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def rows(): pass", "not return NoneType"),
        ("async def rows(): return {'id': 1}", "not return dict"),
        ("import asyncio\nasync def rows():\n await asyncio.sleep(60)\n yield", "no answer"),
    ],
)
async def test_a_source_that_gives_no_rows_fails(previewed, code, words):
    found = await previewed(SEND + code, source='timeout = "10ms"\nretry.attempts = 1')

    assert words in found.source_failures[0].error
