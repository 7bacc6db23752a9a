"""The kinds of lookup. A file gets the first that it asks for, or else the last."""

from fanfold_jobs.lookups.http import HttpLookupTable
from fanfold_jobs.lookups.python import PythonLookupTable
from fanfold_jobs.lookups.query import QueryLookupTable

LookupKind = PythonLookupTable | QueryLookupTable | HttpLookupTable
