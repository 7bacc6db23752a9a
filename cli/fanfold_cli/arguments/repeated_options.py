"""Refusing an option that is given two values, of which click would silently keep the last."""

import copy

import click


def refuse_repeats(ctx: click.Context, args: list[str], seen: dict[str, str]) -> None:
    """Check a command and its subcommand. `seen` has the options of the commands above it."""
    command = ctx.command
    single = [
        each
        for each in command.params
        if isinstance(each, click.Option) and not (each.is_flag or each.multiple)
    ]
    collecting = copy.copy(command)
    collecting.params = [_multiple(each) if each in single else each for each in command.params]
    try:
        given, rest, _ = collecting.make_parser(ctx).parse_args(list(args))
    except click.UsageError:
        return  # the real parse reports it
    for option in single:
        flag = option.opts[0]
        for value in given.get(option.name or "", ()):
            if seen.setdefault(flag, value) != value:
                ctx.fail(f"{flag} is given more than once, with different values.")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(ctx, rest[0])):
        refuse_repeats(click.Context(inner, ctx, rest[0]), rest[1:], seen)


def _multiple(option: click.Parameter) -> click.Parameter:
    option = copy.copy(option)
    option.multiple = True
    return option
