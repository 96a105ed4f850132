"""Errors, warnings and advice, as sentences that name options rather than Python's keywords."""

import re
import warnings
from typing import Any

import click

from mixwell.cli.fits import run

# What a shell expects of a command that Ctrl-C has ended.
INTERRUPTED = 130
# What a shell user does in place of each piece of Python.
_PHRASES: dict[str, Any] = {
    r"pm\.traceplot": "the report's trace plots",
    r", and look at pm\.plot_ladder": "",
    r"pm\.explain\(\)": "`explain`",
    r"only pm\.load": "only `mixwell summary` and `mixwell report`",
    r"pm\.summary": "The summary",
    r"(step=)?pm\.ParallelTempering(\(\))?": "--step tempering",
    r" of pm\.NUTS": "",
    r"pm\.(NUTS|Gibbs)(\(\))?": lambda found: f"--step {found[1].lower()}",
    r"Use pm\.relabel": "In Python, use pm.relabel",
    r"method='(\w+)'": r"--method \1",
    r"\buntil_ess=": "--until-ess ",
    r'\bdevice="(\w+)"': r"--device \1",
}


def for_the_shell(message: str, command: click.Command = run) -> str:
    """Each option of `run` has the name of the keyword that it sets."""
    options = {option.name: option.opts[0] for option in run.params}
    own = {option.opts[0] for option in command.params}

    def option_for(found: re.Match[str]) -> str:
        if found[1] not in options:
            return found[0]
        if command.name == "jags" and found[1] == "draws":
            return "draws with the script's `update`"
        option = options[found[1]]
        return option if option in own else f"{option} of `mixwell run`"

    for pattern, phrase in _PHRASES.items():
        message = re.sub(pattern, phrase, message)
    return re.sub(r"`(\w+)=?`", option_for, message)


class PlainSpeaking(click.Group):
    """Warnings, and errors in the user's input, go to stderr with no traceback."""

    def invoke(self, context: click.Context) -> Any:
        def worded(message: object) -> str:
            return for_the_shell(str(message), self.commands[str(context.invoked_subcommand)])

        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: click.echo(f"Warning: {worded(text)}", err=True)
            try:
                return super().invoke(context)
            except BrokenPipeError:
                # Click ends quietly, as `| head` expects.
                raise
            except KeyboardInterrupt:
                context.exit(INTERRUPTED)
            except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
                raise click.ClickException(worded(error) or type(error).__name__) from None
