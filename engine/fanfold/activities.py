"""Connectors for the steps of one's own workflows. Only the names listed are public."""

from fanfold.connectors.files.batches import read_file
from fanfold.connectors.http.client import HttpClient
from fanfold.connectors.http.oauth2 import OAuth2
from fanfold.connectors.mail.mailer import Mailer
from fanfold.connectors.sql.database import Database
from fanfold.connectors.transfer.get_file import get_file
from fanfold.connectors.transfer.protocols import Downloaded

__all__ = ["Database", "Downloaded", "HttpClient", "Mailer", "OAuth2", "get_file", "read_file"]
