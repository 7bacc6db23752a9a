"""A user and a password, from `auth.basic` or from the URL."""

import base64

from fanfold_jobs.jobfile.definition import Basic
from fanfold_jobs.templates.escaping import Landing
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text


class LoginTemplate:
    def __init__(self, basic: Basic, scope: Scope) -> None:
        self.parts = [
            Text(basic.user, scope.at("user"), Landing.HEADER),
            Text(basic.password, scope.at("password"), Landing.HEADER),
        ]

    def render(self, variables: Variables) -> tuple[str, str]:
        user, password = (part.render(variables) for part in self.parts)
        return user, password


def basic_header(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
