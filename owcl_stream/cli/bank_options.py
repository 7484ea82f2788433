"""The options for Pro-KT's prompt bank, which `eval` and `finetune` share."""

from functools import partial
from typing import Annotated

from typer import Option

from owcl_stream.domain.errors import OwclError
from owcl_stream.tools.jobs import BankShape

DEFAULT = BankShape()

_option = partial(Option, min=1, metavar="N", rich_help_panel="For Pro-KT")

PromptsOption = Annotated[int, _option(max=1000, help="Prompts that each task adds.")]
LengthOption = Annotated[int, _option(max=100, help="Tokens in a prompt.")]
TopKOption = Annotated[int, _option(max=20, help="Prompts that an image chooses, by their keys.")]


def shape(prompts: int, prompt_length: int, top_k: int, has_bank: bool) -> BankShape:
    if (chosen := BankShape(prompts, prompt_length, top_k)) != DEFAULT and not has_bank:
        cause = "--prompts, --prompt-length and --top-k are for Pro-KT"
        raise OwclError(cause, "add --method pro-kt, or leave them out")
    if top_k > prompts:
        cause = f"an image cannot choose {top_k} of a task's {prompts} prompts"
        raise OwclError(cause, "lower --top-k, or raise --prompts")
    return chosen
