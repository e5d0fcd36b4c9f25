from shop.framework import task
from tplqueue_adapters.django import options


class NoOutbox:
    def allow_migrate(self, db, app_label, **hints):
        return app_label != "tplqueue"


@task
@options(retry="unheard-of")
def misspelt():
    pass
