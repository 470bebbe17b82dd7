"""The chain of causes, and each conversation that was searched with its causes marked."""

from secondguess.evaluators.why.report import WhyResult
from secondguess.reports.html.blocks import Block, Lookup, Section, fill, titled


def sections(result: WhyResult, episode: Lookup) -> list[Section]:
    chain: list[Block] = [fill("why_chain.html", result=result), *titled(result, "Rate")]
    return [
        Section("The chain", chain if result.causes else []),
        Section("What would stop it", titled(result, "Remedies")),
        *(
            Section(each.title, [fill("why_call.html", call=each)], appendix=True)
            for each in result.conversations
        ),
    ]
