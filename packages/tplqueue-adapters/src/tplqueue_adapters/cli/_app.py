"""The group of subcommands, and how their errors are shown."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import click

from tplqueue import TplqueueError
from tplqueue_adapters._text import printable
from tplqueue_adapters.cli.cancel import cancel
from tplqueue_adapters.cli.dashboard import dashboard
from tplqueue_adapters.cli.dead import dead
from tplqueue_adapters.cli.enqueue import enqueue
from tplqueue_adapters.cli.migrate import migrate
from tplqueue_adapters.cli.pause import pause, resume
from tplqueue_adapters.cli.plugins import plugins
from tplqueue_adapters.cli.runs import runs
from tplqueue_adapters.cli.schedules import schedules
from tplqueue_adapters.cli.show import show
from tplqueue_adapters.cli.status import status
from tplqueue_adapters.cli.wake import wake
from tplqueue_adapters.cli.worker import worker

# A URL that is given without its --cache is quoted as a stray argument, a run's id or a module.
_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S*(?=@)|(password=)[^\s&]*")


def _one_line(message: str) -> str:
    return printable(_PASSWORD.sub(r"\1\2***", message))


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    """Show bad input as one line. The library refuses a value with `ValueError`; anything else keeps its traceback."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        raise click.UsageError(_one_line(error.format_message())) from None  # with no context, so with no usage text
    except (TplqueueError, ValueError) as error:
        raise click.ClickException(_one_line(str(error))) from None


class _Group(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)


@click.group(
    cls=_Group,
    commands=[
        cancel,
        dashboard,
        dead,
        enqueue,
        migrate,
        pause,
        plugins,
        resume,
        runs,
        schedules,
        show,
        status,
        wake,
        worker,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
@click.version_option(package_name="tplqueue-adapters", message="tplqueue %(version)s")
def app() -> None:
    """Run and look after stored job graphs."""
