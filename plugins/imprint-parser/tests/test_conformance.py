from cheetah_core.testing import check_parser_engines, open_harness

DEFINITION = b"{imprint: 1, id: title, version: '1', fields: {name: h1}}"


async def test_the_engine_conforms():
    async with open_harness(plugins=["imprint-parser"]) as harness:
        await check_parser_engines(harness, definition=DEFINITION, html="<h1>Hi</h1>", data={"name": "Hi"})
