"""`gitops suspend`, `resume`, `rollback` and `wait`: steering an environment through its store."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from gitops.cli.options import Duration, output_option, store_options

if TYPE_CHECKING:
    from gitops.model.options import SyncOptions
    from state.store import EnvironmentStore

_LONGEST_REASON = 500


def _tidy_reason(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text and len(text) > _LONGEST_REASON:
        raise click.BadParameter(f"it may have at most {_LONGEST_REASON} characters")
    return " ".join((text or "").encode(errors="replace").decode().split()) or None


_reason = click.option("-m", "--reason", callback=_tidy_reason, help="Why; shown wherever the environment is.")


@click.command(short_help="Stop syncing and healing an environment until it is resumed.")
@click.argument("words", metavar="[REASON]", required=False, callback=_tidy_reason)
@_reason
@store_options
def suspend(words: str | None, reason: str | None, state: str, environment: str) -> None:
    """Stop syncing and healing the environment, by any poller or `gitops sync`, until `gitops resume`."""
    from gitops.daemon import holding
    from gitops.report.plain import one_line

    if words and reason:
        raise click.UsageError("give REASON or --reason, not both")
    reason = words or reason or "no reason given"
    with _existing(state, environment) as store:
        is_quiet = holding.suspend(store, reason)
    click.echo(f"Suspended {environment}: {one_line(reason)}")
    if not is_quiet:
        click.echo("warning: a run that began earlier is still at work, and will finish", err=True)


@click.command(short_help="End a suspension or a rollback.")
@store_options
def resume(state: str, environment: str) -> None:
    """Let the environment follow its ref again. A poller takes that up within a second; else run `gitops sync`."""
    from gitops.daemon import holding
    from gitops.report.plain import one_line

    with _existing(state, environment) as store:
        was = holding.known(store).suspended
        holding.resume(store)
    click.echo(f"{environment} was not suspended" if was is None else f"Resumed {environment} (was: {one_line(was)})")


@click.command(short_help="Go back to an earlier good commit, and stay there until resumed.")
@click.argument("number", metavar="[RUN]", type=click.IntRange(min=1), required=False)
@_reason
@click.option("--no-sync", is_flag=True, help="Only pin it, and leave the rest to the next sync.")
@click.option("--timeout", type=Duration(), default="2m", show_default=True, help="How long to wait for the result.")
@store_options
@output_option("text", "json")
def rollback(number: int | None, reason: str | None, no_sync: bool, output: str, **flags: Any) -> None:
    """Pin the environment to the commit of RUN, as `gitops history` numbers them, and sync it.

    The default is the last commit that synced before the one in place. Drift is healed meanwhile, and new commits
    wait for `gitops resume`. The exit codes are those of `gitops sync`.
    """
    from gitops.cli.output import print_report
    from gitops.daemon import holding
    from gitops.daemon.waiting import wait_for
    from gitops.pipeline.syncer import sync

    options = _options(**flags)
    with _existing(options.state, options.environment) as store:
        run = holding.good_run(store, number)
        sha = str(run.sha)
        first = holding.pin(store, sha, reason)
        pinned = f"Pinned {options.environment} to {sha[:7]}, of run {run.number}, until `gitops resume`"
        click.echo(pinned, err=output != "text")
        if no_sync:
            return
        by_poller = holding.poller_takes_up(store, sha, first)
    report = wait_for(options, sha, lambda _sha: None, first) if by_poller else sync(options)
    print_report(report, output)
    sys.exit(report.exit_code())


@click.command(short_help="Wait for a commit's result, and exit with it.")
@click.option("--ref", help="The branch, tag or commit to wait for.")
@click.option("--timeout", type=Duration(), default="10m", show_default=True, help="How long to wait.")
@store_options
@output_option("text", "json", "markdown")
def wait(ref: str | None, output: str, **flags: Any) -> None:
    """Wait until a poller has a commit's result, print it and exit with it: `git push && gitops wait`.

    In a clone of the environment's repository the default commit is HEAD; elsewhere it is the head of the ref that is
    synced. A commit that was never synced alone has the result of the later one that carried it.

    \b
    Exit codes: 0 it synced, 1 it failed or had no result in time, 2 wrong usage,
                3 it could not be synced, or the environment is suspended.
    """
    from gitops.cli.output import print_report
    from gitops.daemon.waiting import wait_for

    options = _options(**flags)
    report = wait_for(options, ref, lambda sha: click.echo(f"Waiting for {sha[:7]} in {options.environment}", err=True))
    print_report(report, output)
    sys.exit(report.exit_code())


def _options(state: str, environment: str, timeout: float) -> "SyncOptions":
    from gitops.daemon.config import from_environment
    from gitops.model.options import SyncOptions

    token, ssh_key = from_environment("GITOPS_TOKEN"), from_environment("GITOPS_SSH_KEY")
    return SyncOptions(environment=environment, state=state, timeout=timeout, token=token, ssh_key=ssh_key)


@contextmanager
def _existing(state: str, environment: str) -> "Iterator[EnvironmentStore]":
    """Open for writing, without making a store where there is none."""
    from gitops.cli.output import reading
    from gitops.daemon.holding import known
    from state.store import Store

    with reading(state, environment) as store:
        known(store)
    with Store.open(state, "write") as opened:
        yield opened.environment(environment)
