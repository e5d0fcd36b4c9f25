"""`tplqueue enqueue`."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import click

from tplqueue import CacheError, Client, DuplicateKey, Kernel, SerializationError
from tplqueue.contracts import unknown
from tplqueue_adapters._pasted import duration, duration_or_time, moment
from tplqueue_adapters.cli._json_file import json_texts
from tplqueue_adapters.cli._options import PastedFile, json_option, modules_option, with_target
from tplqueue_adapters.cli._output import note, print_json
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.config import Queues

# Bytes that are not UTF-8 pass through, to be refused with the number of their line.
_LINES = PastedFile(encoding="utf-8-sig", errors="surrogateescape")


def _header(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError(f"{text!r} is not NAME=VALUE")
    return name, value


@click.command(short_help="Store runs, from JSON or a JSON Lines file.")
@click.argument("payload_id")
@click.argument("fields", metavar="[JSON]", required=False)
@click.option(
    "--file", metavar="PATH", type=_LINES, help="JSON Lines, or a JSON array, of payloads; - is standard input."
)
@modules_option
@click.option("--name", help="The jobs' name.")
@click.option("--lane", help="Runs in one lane go one at a time, in order.")
@click.option("--group", help="Groups take turns, and may each have their own share of a limit.")
@click.option("--priority", metavar="N", type=int, help="Higher starts first.")
@click.option("--delay", metavar="DURATION", type=duration, help="Start no sooner than this.")
@click.option("--at", metavar="TIME", type=moment, help="Start no sooner than this time, such as 2030-01-31T09:00Z.")
@click.option("--expires", metavar="DURATION|TIME", type=duration_or_time, help="Cancel it if not started by then.")
@click.option("--header", "headers", metavar="NAME=VALUE", type=_header, multiple=True, help="May be repeated.")
@click.option("--on-failure", metavar="PAYLOAD_ID JSON", nargs=2, help="Enqueue this if it becomes a dead letter.")
@click.option("--retry", metavar="NAME", help="A retry policy of the configuration.")
@click.option("--key", help="If a run already has this key, print its id and store nothing.")
@click.option("--key-until", type=click.Choice(["started", "finished"]), help="Free the key from then.")
@click.option("--replace", is_flag=True, help="Take the place of the run that has the key, if it has not started.")
@click.option("--max-delay", metavar="DURATION", type=duration, help="How long replacements may put it off in all.")
@with_target
@json_option
def enqueue(
    target: Target,
    payload_id: str,
    fields: str | None,
    file: TextIO | None,
    modules: tuple[str, ...],
    headers: tuple[tuple[str, str], ...],
    on_failure: tuple[str, str] | None,
    replace: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Store a run for a JSON object, or for each one in --file, and print the ids. One bad one stores none."""
    if (fields is None) == (file is None):
        raise click.UsageError("give the payload either as a JSON object, which may be '{}', or in --file")
    if file is not None and options["key"] is not None:
        raise click.UsageError("--key names one run, so it cannot go with --file")
    if options["key"] is None and (replace or options["key_until"]):
        raise click.UsageError(f"{'--replace' if replace else '--key-until'} needs --key")
    target.require_a_way_to_the_cache(modules)
    kernel = target.load(modules)
    if target.cache.lower().startswith("memory:"):
        raise click.UsageError("a memory:// cache would vanish with this command, and the runs with it")
    payloads = _Payloads(kernel, _payload_class(kernel, payload_id))
    options |= {"headers": dict(headers) or None, "on_failure": on_failure and _follow_up(kernel, *on_failure)}
    options |= {"queue": target.chosen_queue, "if_exists": "replace" if replace else None}
    with contextlib.ExitStack() as stack:
        try:
            texts = [("", fields or "")] if file is None else json_texts(file)
            roots, queue, keywords = _routed(payloads.decode(texts), options, target, Queues(kernel))
            if options["max_delay"] is not None and keywords.get("if_exists") != "replace":
                raise click.UsageError("--max-delay bounds how long replacements put a run off, so it needs --replace")
            client = stack.enter_context(Queues(kernel).client(queue))
            ids = _store(client, roots, **keywords)
        except SerializationError as error:
            where = "" if file is None else f"{file.name}, {payloads.place}: "
            raise ValueError(
                f"{where}{str(error).replace(': line 1 column', ': column')}; nothing was stored"
            ) from None
        except json.JSONDecodeError as error:
            fault = f"line {error.lineno}: not valid JSON: {error.msg}: column {error.colno}"
            raise ValueError(f"{file and file.name}, {fault}; nothing was stored") from None
        if as_json:
            print_json(ids)
        else:
            click.echo("".join(f"{run_id}\n" for run_id in ids), nl=False)
        if ids:
            _warn_if_unhandled(client, payload_id)
        else:
            note("Nothing was stored: the file holds no payload.")


def _routed(
    payloads: Iterator[object], options: dict[str, Any], target: Target, queues: Queues
) -> tuple[Iterable[object], str, dict[str, Any]]:
    """Return the roots, their queue and the keywords for its client, as an app's `enqueue` would have them."""
    from tplqueue_adapters.tasks._routing import routed
    from tplqueue_adapters.tasks._task import as_call

    def check(queue: str) -> None:
        target.check_queue(queue)
        queues.options(queue)

    if (first := next(payloads, None)) is None:
        return (), target.queue, {}
    root, rest = as_call(first, options)
    queue, keywords = routed(root, rest, check=check)  # the payloads are of one class, so this holds for them all
    check(queue)
    return itertools.chain([root], (as_call(each, options)[0] for each in payloads)), queue, keywords


def _store(client: Client, roots: Iterable[object], if_exists: str = "return", **keywords: Any) -> list[str]:
    """Enqueue, with a note if the id is that of a run which already had the key."""
    try:
        return client.enqueue_many(roots, if_exists="replace" if if_exists == "replace" else "raise", **keywords)
    except DuplicateKey as error:
        if if_exists == "raise":
            raise
        note(f"Nothing was stored: {error}.")
        return [error.run_id]


class _Payloads:
    """Decodes payloads as the client asks for them, so `place` is also right when the client refuses one."""

    def __init__(self, kernel: Kernel, cls: type) -> None:
        self.place = ""
        self._serializer = kernel.serializer("json")
        self._cls = cls

    def decode(self, texts: Iterable[tuple[str, str]]) -> Iterator[object]:
        for self.place, text in texts:
            yield self._serializer.loads(text.rstrip().encode(errors="surrogateescape"), self._cls)


def _follow_up(kernel: Kernel, payload_id: str, fields: str) -> object:
    try:
        return next(_Payloads(kernel, _payload_class(kernel, payload_id)).decode([("", fields)]))
    except SerializationError as error:
        raise ValueError(f"--on-failure: {error}; nothing was stored") from None


def _payload_class(kernel: Kernel, payload_id: str) -> type:
    # A producer's module may hold the classes and no handlers.
    declared = [cls for cls in kernel.declared(type) if isinstance(vars(cls).get("payload_id"), str)]
    for cls in declared:
        if vars(cls)["payload_id"] == payload_id:
            kernel.register(cls)
    if payload_id not in (known := kernel.payloads()):
        names = {*known, *(vars(cls)["payload_id"] for cls in declared)}
        raise ValueError(f"{unknown('payload id', payload_id, names)} (--module names the module of its class)")
    return known[payload_id]


def _warn_if_unhandled(client: Client, payload_id: str) -> None:
    with contextlib.suppress(CacheError):  # the runs are stored, and a failure now would invite storing them again
        if not any(payload_id in worker.payload_ids for worker in client.statistics().workers):
            note(f"Note: no live worker of the queue {client.queue!r} handles {payload_id} yet.")
