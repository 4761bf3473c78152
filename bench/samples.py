"""Invented files of each format that a fund is sent. Each function gives one account's day, of `LINES` lines."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

LINES = 200
ACCOUNTS = 100


@dataclass(frozen=True)
class Day:
    account: str
    on: date
    # Each line's ISIN, quantity, and amount in cents.
    lines: list[tuple[str, int, int]]

    @property
    def total(self) -> int:
        return sum(cents for _, _, cents in self.lines)


def days() -> Iterator[Day]:
    chance = random.Random(1)
    for nth in range(1 << 30):
        held = chance.sample(range(5000), LINES)
        lines = [(f"XS{number:010}", chance.randrange(1, 10**6), chance.randrange(1, 10**9)) for number in held]
        yield Day(f"A{nth % ACCOUNTS:03}", date(2024, 1, 1) + timedelta(nth // ACCOUNTS), lines)


def money(cents: int, mark: str = ".") -> str:
    return f"{cents // 100}{mark}{cents % 100:02}"


def envelope(kind: int, body: str) -> str:
    return f"{{1:F01BANKBEBBAXXX0000000000}}{{2:I{kind}BANKDEFFXXXXN}}{{4:\n{body}-}}\n"


def custody(kind: int, day: Day, period: str, blocks: Iterator[str]) -> str:
    head = f":16R:GENL\n:28E:1/ONLY\n:20C::SEME//R1\n:23G:NEWM\n{period}\n:97A::SAFE//{day.account}\n:17B::ACTI//Y\n"
    return envelope(kind, f"{head}:16S:GENL\n:16R:SUBSAFE\n{''.join(blocks)}:16S:SUBSAFE\n")


def mt535(day: Day) -> str:
    blocks = (
        f":16R:FIN\n:35B:ISIN {isin}\nNOTE {isin[6:]} OF 2031\n:90A::MRKT//PRCT/99,5\n:93B::AGGR//FAMT/{units},\n"
        f":16R:SUBBAL\n:93C::TAVI//FAMT/AVAI/{units},\n:16S:SUBBAL\n:19A::HOLD//EUR{money(cents, ',')}\n:16S:FIN\n"
        for isin, units, cents in day.lines
    )
    return custody(535, day, f":98A::STAT//{day.on:%Y%m%d}", blocks)


def mt536(day: Day) -> str:
    on = f"{day.on:%Y%m%d}"
    blocks = (
        f":16R:FIN\n:35B:ISIN {isin}\n:16R:TRAN\n:16R:LINK\n:20C::RELA//R{units}\n:16S:LINK\n:16R:TRANSDET\n"
        f":36B::PSTA//UNIT/{units},\n:19A::PSTA//EUR{money(cents, ',')}\n:22F::TRAN//SETT\n:22H::REDE//RECE\n"
        f":22H::PAYM//APMT\n:98A::ESET//{on}\n:16S:TRANSDET\n:16S:TRAN\n:16S:FIN\n"
        for isin, units, cents in day.lines
    )
    return custody(536, day, f":69A::STAT//{on}/{on}", blocks)


def mt940(day: Day) -> str:
    on = f"{day.on:%y%m%d}"
    entries = "".join(
        f":61:{on}{on[2:]}C{money(cents, ',')}NTRFR{units}//B{units}\n:86:Income of {isin}, paid to {day.account}\n"
        for isin, units, cents in day.lines
    )
    head = f":20:R1\n:25:{day.account}\n:28C:1/1\n:60F:C{on}EUR0,\n"
    return f"{head}{entries}:62F:C{on}EUR{money(day.total, ',')}\n-\n"


def camt053(day: Day) -> str:
    def amount(cents: int) -> str:
        return f'<Amt Ccy="EUR">{money(cents)}</Amt><CdtDbtInd>CRDT</CdtDbtInd>'

    on = f"<Dt>{day.on}</Dt>"
    balances = "".join(
        f"<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{amount(cents)}<Dt>{on}</Dt></Bal>\n"
        for code, cents in [("OPBD", 0), ("CLBD", day.total)]
    )
    entries = "".join(
        f"<Ntry>{amount(cents)}<Sts>BOOK</Sts><BookgDt>{on}</BookgDt><ValDt>{on}</ValDt>\n"
        "<BkTxCd><Domn><Cd>PMNT</Cd><Fmly><Cd>RCDT</Cd><SubFmlyCd>ESCT</SubFmlyCd></Fmly></Domn></BkTxCd>\n"
        f"<NtryDtls><TxDtls><Refs><EndToEndId>R{units}</EndToEndId></Refs>\n"
        f"<RmtInf><Ustrd>Income of {isin}</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>\n"
        for isin, units, cents in day.lines
    )
    account = f"<Acct><Id><IBAN>{day.account}</IBAN></Id><Ccy>EUR</Ccy></Acct>"
    return f"<Stmt><Id>1</Id>{account}\n{balances}{entries}</Stmt>\n"


def semt(day: Day) -> str:
    holdings = "".join(
        f"<BalForAcct><FinInstrmId><ISIN>{isin}</ISIN><Desc>Note {isin[6:]} of 2031</Desc></FinInstrmId>\n"
        f"<AggtBal><ShrtLngInd>LONG</ShrtLngInd><Qty><Qty><Qty><FaceAmt>{units}</FaceAmt></Qty></Qty></Qty></AggtBal>\n"
        f'<AcctBaseCcyAmts><HldgVal><Amt Ccy="EUR">{money(cents)}</Amt><Sgn>true</Sgn></HldgVal></AcctBaseCcyAmts>\n'
        "</BalForAcct>\n"
        for isin, units, cents in day.lines
    )
    head = f"<StmtGnlDtls><StmtDtTm><Dt>{day.on}</Dt></StmtDtTm></StmtGnlDtls>"
    return f"<SctiesBalCtdyRpt>{head}<SfkpgAcct><Id>{day.account}</Id></SfkpgAcct>\n{holdings}</SctiesBalCtdyRpt>\n"


def bai2(day: Day) -> str:
    entries = "".join(f"16,195,{cents},Z,B{units},R{units},Income of {isin}/\n" for isin, units, cents in day.lines)
    total, count = 2 * day.total, LINES + 2
    head = f"02,FUND,BANK,1,{day.on:%y%m%d},,USD,2/\n03,{day.account},,010,0,,,015,{day.total},,/\n"
    return f"{head}{entries}49,{total},{count}/\n98,{total},1,{count + 2}/\n"


def ibflex(day: Day) -> str:
    on = f"{day.on:%Y%m%d}"
    positions = "".join(
        f'<OpenPosition accountId="{day.account}" currency="USD" fxRateToBase="1" assetCategory="STK" '
        f'symbol="S{isin[8:]}" description="Share {isin[8:]}" conid="1{isin[8:]}" isin="{isin}" multiplier="1" '
        f'reportDate="{on}" position="{units}" markPrice="99.5" positionValue="{money(cents)}" '
        f'costBasisMoney="{money(cents)}" side="Long" levelOfDetail="SUMMARY"/>\n'
        for isin, units, cents in day.lines
    )
    head = f'accountId="{day.account}" fromDate="{on}" toDate="{on}" period="" whenGenerated="{on};180000"'
    return f"<FlexStatement {head}><OpenPositions>\n{positions}</OpenPositions></FlexStatement>\n"


def fundsxml(day: Day) -> str:
    positions = "".join(
        f"<Position><UniqueID>I{isin}</UniqueID><Identifiers><ISIN>{isin}</ISIN></Identifiers>\n"
        f'<Currency>EUR</Currency><TotalValue><Amount ccy="EUR">{money(cents)}</Amount></TotalValue>\n'
        f'<Equity><Units>{units}</Units><Price><Amount ccy="EUR">99.5</Amount></Price></Equity></Position>\n'
        for isin, units, cents in day.lines
    )
    portfolio = f"<Portfolio><NavDate>{day.on}</NavDate><Positions>\n{positions}</Positions></Portfolio>"
    head = f"<Identifiers><LEI>{day.account}</LEI></Identifiers><Currency>EUR</Currency>"
    return f"<Fund>{head}<FundDynamicData><Portfolios>{portfolio}</Portfolios></FundDynamicData></Fund>\n"


def bloomberg(day: Day) -> str:
    return "".join(
        f"{day.account}{nth} US Equity|0|4|{day.on:%Y%m%d}|{money(cents)}|{money(cents)}|{money(cents + 1)}|{units}|\n"
        for nth, (_, units, cents) in enumerate(day.lines)
    )


COPYBOOK = """\
       01  HOLDING.
           05  ENTITY-ID       PIC X(4).
           05  EFFECTIVE-DATE  PIC X(10).
           05  SECURITY-ID     PIC X(12).
           05  QUANTITY        PIC S9(9).
           05  MARKET-VALUE    PIC S9(13)V99 COMP-3.
           05  FILLER          PIC X(37).
"""


def copybook(day: Day) -> str:
    """As the letters that code page 037 has for its bytes."""
    return "".join(
        f"{day.account}{day.on}{isin}{units // 10:08}{'{ABCDEFGHI'[units % 10]}"
        f"{bytes.fromhex(f'{cents:015}C').decode('cp037')}{'':37}"
        for isin, units, cents in day.lines
    )


def fixed_width(day: Day) -> str:
    return "".join(f"{day.account}{day.on}{isin}{units:12}{money(cents):>18}\n" for isin, units, cents in day.lines)


def json_document(day: Day) -> str:
    batch = {"entity_id": day.account, "effective_date": str(day.on)}
    rows = (batch | {"security_id": isin, "quantity": n, "market_value": cents / 100} for isin, n, cents in day.lines)
    return ",\n".join(map(json.dumps, rows))


def sheet_row(*cells: object) -> str:
    kinds = ((cell, "String" if isinstance(cell, str) else "Number") for cell in cells)
    return f"<Row>{''.join(f'<Cell><Data ss:Type={kind!r}>{cell}</Data></Cell>' for cell, kind in kinds)}</Row>\n"


def spreadsheet(day: Day) -> str:
    return "".join(sheet_row(day.account, str(day.on), isin, units, cents / 100) for isin, units, cents in day.lines)


def bai2_end(sent: list[int]) -> str:
    return f"99,{2 * sum(sent)},{len(sent)},{len(sent) * (LINES + 4) + 2}/\n"


@dataclass(frozen=True)
class Sample:
    day: Callable[[Day], str]
    # The column whose sum is that of the amounts, or its negative.
    loaded: str
    start: str = ""
    end: str | Callable[[list[int]], str] = ""
    between: str = ""
    encoding: str = "utf-8"
    words: list[str] = field(default_factory=list)

    def write(self, path: Path, size: int) -> int:
        """Gives the sum of its amounts."""
        parts, totals = [], []
        for day in days():
            parts.append(self.day(day))
            totals.append(day.total)
            if (size := size - len(parts[-1])) < 0:
                break
        start, end = self.start.replace("COUNT", str(len(parts))), self.end
        text = start + self.between.join(parts) + (end if isinstance(end, str) else end(totals))
        path.write_bytes(text.encode(self.encoding))
        return sum(totals)


CASH, LOCAL, VALUE = "cash.amount_local", "positions.market_value_local", "positions.market_value"
NAMES = ["entity_id", "effective_date", "security_id", "quantity", "market_value"]
SPANS = [(1, 4), (5, 10), (15, 12), (27, 12), (39, 18)]
PROJECT = {
    "holding.cpy": COPYBOOK,
    "feeds/fixed.toml": "[columns]\n"
    + "".join(f"{name} = {list(span)}\n" for name, span in zip(NAMES, SPANS, strict=True))
    + "[publish.positions]\n"
    + "".join(f"{name} = '{name}'\n" for name in NAMES),
}
POSITIONS = ["--table", "positions"]
SAMPLES = {
    "MT535": Sample(mt535, LOCAL),
    "MT536": Sample(mt536, "trades.amount_local"),
    "MT940": Sample(mt940, CASH),
    "semt.002": Sample(semt, LOCAL, "<Document>", "</Document>"),
    "camt.053": Sample(
        camt053,
        CASH,
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt>',
        "</BkToCstmrStmt></Document>",
    ),
    "BAI2": Sample(bai2, CASH, "01,BANK,FUND,240101,0600,1,,,2/\n", bai2_end),
    "Flex": Sample(
        ibflex,
        VALUE,
        '<FlexQueryResponse queryName="all" type="AF"><FlexStatements count="COUNT">',
        "</FlexStatements></FlexQueryResponse>",
    ),
    "FundsXML": Sample(fundsxml, VALUE, "<FundsXML4><Funds>", "</Funds></FundsXML4>"),
    "Bloomberg": Sample(
        bloomberg,
        "prices.price",
        "START-OF-FILE\nPROGRAMNAME=gethistory\nDATEFORMAT=yyyymmdd\nSTART-OF-FIELDS\n"
        "PX_LAST\nPX_BID\nPX_ASK\nPX_VOLUME\nEND-OF-FIELDS\nSTART-OF-DATA\n",
        "END-OF-DATA\nEND-OF-FILE\n",
    ),
    "Copybook": Sample(copybook, VALUE, encoding="cp037", words=[*POSITIONS, "--copybook", "holding.cpy"]),
    "Fixed width": Sample(fixed_width, VALUE, words=["--feed", "fixed"]),
    "JSON": Sample(json_document, VALUE, "[", "]", ",\n", words=POSITIONS),
    "XML spreadsheet": Sample(
        spreadsheet,
        VALUE,
        '<Workbook xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet"><Worksheet ss:Name="All"><Table>'
        + sheet_row(*NAMES),
        "</Table></Worksheet></Workbook>",
        words=POSITIONS,
    ),
}
