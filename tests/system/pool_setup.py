"""A setup function that must run before `pool_jobs` is imported, as Django's must before models are."""

import os


def setup():
    os.environ["POOL_WAS_SET_UP_IN"] = str(os.getpid())
