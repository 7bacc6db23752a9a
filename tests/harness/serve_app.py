"""Serve the `app` of a test module, as a user's own program would."""

import logging
import sys
from importlib import import_module

import uvloop

import fanfold

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    uvloop.run(fanfold.serve(import_module(sys.argv[1]).app, fanfold.Settings.from_env()))
