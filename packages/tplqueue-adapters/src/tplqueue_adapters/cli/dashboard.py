"""`tplqueue dashboard`."""

import asyncio
import logging
import socket
from collections.abc import Awaitable

import click

from tplqueue import CacheError, CacheUnavailable, Client
from tplqueue_adapters._extras import needs_extra
from tplqueue_adapters._text import printable
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._options import with_target
from tplqueue_adapters.cli._signals import stop_requests
from tplqueue_adapters.cli._target import Target

_TOKEN_VARIABLE = "TPLQUEUE_DASHBOARD_TOKEN"
_NO_STORE = "give --cache the URL that your application uses, or have `tplqueue worker MODULE` make the store"


@click.command()
@with_target
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", help="Where to listen. Beyond loopback, give a token.")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=8765, help="With 0, any that is free.")
@click.option("--token", envvar=_TOKEN_VARIABLE, show_envvar=True, help="The secret that a browser must give.")
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help="Answer only to this name. Needs a token.")
@click.option("--show-data", is_flag=True, help="Show payloads and results to whoever can see the dashboard.")
def dashboard(target: Target, host: str, port: int, token: str | None, hosts: tuple[str, ...], show_data: bool) -> None:
    """Show every queue of the cache in a browser, live, to find runs and act on them."""
    with needs_extra("dashboard", "The dashboard"):
        from tplqueue_adapters.dashboard import Dashboard
        from tplqueue_adapters.dashboard._guard import is_loopback
        from tplqueue_adapters.dashboard._server import Server

    if token is None and (hosts or not is_loopback(host)):
        raise click.UsageError(f"a dashboard that other machines can reach needs a token; set {_TOKEN_VARIABLE}")
    url, kernel = target.cache, target.load()
    app = Dashboard(url, token=token, without_token=token is None, hosts=hosts, show_data=show_data, kernel=kernel)
    try:
        with without_migrating(), Client(url, kernel=kernel, create=False) as client:
            client.now()
    except CacheUnavailable as error:
        click.echo(f"Warning: {printable(str(error))}. The dashboard will keep trying.", err=True)
    except CacheError as error:
        if "no store" not in str(error):
            raise
        raise CacheError(f"{error}; {_NO_STORE}") from error
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    with _listen(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        asyncio.run(_serve(Server(app).serve([listener]), address))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise click.ClickException(printable(f"cannot listen on {host}, port {port}: {error.strerror}")) from None


async def _serve(serving: Awaitable[None], address: str) -> None:
    with stop_requests():  # uvicorn acts on a signal and then raises it again, which would spoil the exit status
        click.echo(f"The dashboard is at {address} until you press Ctrl-C.")
        await serving
