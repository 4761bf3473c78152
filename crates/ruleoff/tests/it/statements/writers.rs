//! Writes statements as their senders would, from the formats' specifications and with none of the product's code.

use fastrand::Rng;

/// In hundredths.
pub type Cents = i64;

/// Without its sign.
fn size(cents: Cents, mark: char) -> String {
    format!("{}{mark}{:02}", cents.abs() / 100, cents.abs() % 100)
}

fn signed(cents: Cents) -> String {
    format!("{}{}", if cents < 0 { "-" } else { "" }, size(cents, '.'))
}

fn side(cents: Cents, [plus, minus]: [&'static str; 2]) -> &'static str {
    if cents < 0 { minus } else { plus }
}

pub fn isin(security: u8) -> String {
    format!("XS{security:010}")
}

fn in_envelope(kind: u16, body: &str) -> String {
    format!("{{1:F01BANKBEBBAXXX0000000000}}{{2:O{kind}1200240131BANKDEFFXXXX00000000002401311200N}}{{4:\n{body}-}}\n")
}

type Held = (u8, Cents, Cents);

/// A day of January 2024.
#[derive(Clone, Debug, PartialEq)]
pub struct Holdings {
    pub account: &'static str,
    pub day: u8,
    /// Each security's quantity and value, which have one sign.
    pub lines: Vec<Held>,
}

impl Holdings {
    pub fn random(rng: &mut Rng, account: &'static str, day: u8) -> Holdings {
        let line = |security| {
            let sign = if rng.u8(..4) == 0 { -1 } else { 1 };
            rng.bool().then(|| (security, sign * rng.i64(1..1_000_000), sign * rng.i64(1..100_000_000_000)))
        };
        Holdings { account, day, lines: (1..6).filter_map(line).collect() }
    }

    /// Each with its number, and whether it is the last.
    fn pages(&self, per_page: usize) -> Vec<(usize, bool, &[Held])> {
        let pages: Vec<_> = if self.lines.is_empty() { vec![&[][..]] } else { self.lines.chunks(per_page).collect() };
        pages.iter().enumerate().map(|(nth, &lines)| (nth + 1, nth + 1 == pages.len(), lines)).collect()
    }

    fn total(&self) -> Cents {
        self.lines.iter().map(|line| line.2).sum()
    }

    /// Its total is `off` by so much.
    pub fn mt535(&self, per_page: usize, off: Cents) -> Vec<String> {
        let (Holdings { account, day, .. }, minus) = (self, |cents| side(cents, ["", "N"]));
        let money = |cents| format!("{}EUR{}", minus(cents), size(cents, ','));
        let holding = |&(security, quantity, value): &(u8, Cents, Cents)| {
            let (isin, quantity) = (isin(security), format!("{}{}", minus(quantity), size(quantity, ',')));
            let part = format!(":16R:SUBBAL\n:93C::TAVI//UNIT/AVAI/{quantity}\n:16S:SUBBAL\n");
            format!(
                ":16R:FIN\n:35B:ISIN {isin}\n:93B::AGGR//UNIT/{quantity}\n{part}:19A::HOLD//{}\n:16S:FIN\n",
                money(value)
            )
        };
        let page = |(number, is_last, lines): (usize, bool, &[_])| {
            let more = if !is_last {
                "MORE"
            } else if number == 1 {
                "ONLY"
            } else {
                "LAST"
            };
            let head = format!(
                ":16R:GENL\n:28E:{number}/{more}\n:20C::SEME//M{number}\n:23G:NEWM\n:98A::STAT//202401{day:02}\n"
            );
            let head =
                format!("{head}:22F::CODE//COMP\n:22F::STTY//CUST\n:97A::SAFE//{account}\n:17B::ACTI//Y\n:16S:GENL\n");
            let total = format!(":16R:ADDINFO\n:19A::HOLS//{}\n:16S:ADDINFO\n", money(self.total() + off));
            let lines: String = lines.iter().map(holding).collect();
            in_envelope(535, &format!("{head}:16R:SUBSAFE\n{lines}:16S:SUBSAFE\n{}", if is_last { &total } else { "" }))
        };
        self.pages(per_page).into_iter().map(page).collect()
    }

    pub fn semt(&self, per_page: usize, off: Cents) -> Vec<String> {
        let Holdings { account, day, .. } = self;
        let money = |cents: Cents| format!("<Amt Ccy=\"EUR\">{}</Amt><Sgn>{}</Sgn>", size(cents, '.'), cents >= 0);
        let holding = |&(security, quantity, value): &(u8, Cents, Cents)| {
            let (isin, kind, units) = (isin(security), side(quantity, ["LONG", "SHOR"]), size(quantity, '.'));
            let balance = format!(
                "<AggtBal><ShrtLngInd>{kind}</ShrtLngInd><Qty><Qty><Qty><Unit>{units}</Unit></Qty></Qty></Qty></AggtBal>"
            );
            let value = format!("<AcctBaseCcyAmts><HldgVal>{}</HldgVal></AcctBaseCcyAmts>", money(value));
            format!("<BalForAcct><FinInstrmId><ISIN>{isin}</ISIN></FinInstrmId>{balance}{value}</BalForAcct>\n")
        };
        let page = |(number, is_last, lines): (usize, bool, &[_])| {
            let head = format!("<Pgntn><PgNb>{number}</PgNb><LastPgInd>{is_last}</LastPgInd></Pgntn>");
            let head = format!("{head}<StmtGnlDtls><StmtDtTm><Dt>2024-01-{day:02}</Dt></StmtDtTm></StmtGnlDtls>");
            let total = money(self.total() + off);
            let total =
                format!("<AcctBaseCcyTtlAmts><TtlHldgsValOfStmt>{total}</TtlHldgsValOfStmt></AcctBaseCcyTtlAmts>");
            let (lines, total) = (String::from_iter(lines.iter().map(holding)), if is_last { &total } else { "" });
            format!(
                "<Document><SctiesBalCtdyRpt>{head}<SfkpgAcct><Id>{account}</Id></SfkpgAcct>\n{lines}{total}</SctiesBalCtdyRpt></Document>\n"
            )
        };
        self.pages(per_page).into_iter().map(page).collect()
    }

    pub fn ibflex(&self) -> String {
        let position = |&(security, quantity, value): &(u8, Cents, Cents)| {
            let (isin, quantity, value) = (isin(security), signed(quantity), signed(value));
            let at = |level| {
                format!(
                    "<OpenPosition isin=\"{isin}\" currency=\"EUR\" position=\"{quantity}\" positionValue=\"{value}\" levelOfDetail=\"{level}\"/>\n"
                )
            };
            at("LOT") + &at("SUMMARY")
        };
        let (Holdings { account, day, .. }, lines) = (self, String::from_iter(self.lines.iter().map(position)));
        let statement = format!(
            "<FlexStatement accountId=\"{account}\" toDate=\"202401{day:02}\"><OpenPositions>\n{lines}</OpenPositions></FlexStatement>"
        );
        format!("<FlexQueryResponse><FlexStatements count=\"1\">{statement}</FlexStatements></FlexQueryResponse>\n")
    }

    pub fn fundsxml(&self) -> String {
        let position = |&(security, quantity, value): &(u8, Cents, Cents)| {
            let value = format!("<TotalValue><Amount ccy=\"EUR\">{}</Amount></TotalValue>", signed(value));
            format!(
                "<Position><UniqueID>ID{security}</UniqueID>{value}<Equity><Units>{}</Units></Equity></Position>\n",
                signed(quantity)
            )
        };
        let asset = |line: &(u8, _, _)| {
            format!(
                "<Asset><UniqueID>ID{}</UniqueID><Identifiers><ISIN>{}</ISIN></Identifiers></Asset>\n",
                line.0,
                isin(line.0)
            )
        };
        let (lines, assets) =
            (String::from_iter(self.lines.iter().map(position)), String::from_iter(self.lines.iter().map(asset)));
        let portfolio = format!(
            "<Portfolio><NavDate>2024-01-{:02}</NavDate><Positions>\n{lines}</Positions></Portfolio>",
            self.day
        );
        let fund = format!("<Identifiers><LEI>{}</LEI></Identifiers><Currency>EUR</Currency>", self.account);
        let fund =
            format!("<Fund>{fund}<FundDynamicData><Portfolios>{portfolio}</Portfolios></FundDynamicData></Fund>");
        format!("<FundsXML4><Funds>{fund}</Funds><AssetMasterData>{assets}</AssetMasterData></FundsXML4>\n")
    }

    /// As movements, each of which costs its value.
    pub fn mt536(&self, off: Cents) -> String {
        let Holdings { account, day, .. } = self;
        let movement = |&(security, quantity, value): &(u8, Cents, Cents)| {
            let closing = size(1_000_000 + quantity + off, ',');
            let balances =
                format!(":35B:ISIN {}\n:93B::FIOP//UNIT/10000,\n:93B::FICL//UNIT/{closing}\n", isin(security));
            let (way, quantity, value) = (side(quantity, ["RECE", "DELI"]), size(quantity, ','), size(value, ','));
            let details = format!(
                ":36B::PSTA//UNIT/{quantity}\n:19A::PSTA//EUR{value}\n:22H::REDE//{way}\n:98A::ESET//202401{day:02}\n"
            );
            format!(":16R:FIN\n{balances}:16R:TRAN\n:16R:TRANSDET\n{details}:16S:TRANSDET\n:16S:TRAN\n:16S:FIN\n")
        };
        let head = format!(":28E:1/ONLY\n:69A::STAT//20240101/202401{day:02}\n:97A::SAFE//{account}\n:17B::ACTI//Y\n");
        let lines: String = self.lines.iter().map(movement).collect();
        in_envelope(536, &format!(":16R:GENL\n{head}:16S:GENL\n:16R:SUBSAFE\n{lines}:16S:SUBSAFE\n"))
    }

    /// As prices, which are its values.
    pub fn bloomberg(&self) -> String {
        let lines: String =
            self.lines.iter().map(|line| format!("{}|0|1|{}|\n", isin(line.0), signed(line.2))).collect();
        let head = format!("START-OF-FILE\nRUNDATE=202401{:02}\nSTART-OF-FIELDS\nPX_LAST\nEND-OF-FIELDS\n", self.day);
        format!("{head}START-OF-DATA\n{lines}END-OF-DATA\nDATARECORDS={}\nEND-OF-FILE\n", self.lines.len())
    }
}

/// Of an account in euros.
#[derive(Clone, Debug, PartialEq)]
pub struct BankStatement {
    pub account: &'static str,
    pub day: u8,
    pub number: usize,
    pub opening: Cents,
    pub entries: Vec<Cents>,
}

impl BankStatement {
    pub fn random(rng: &mut Rng, account: &'static str, day: u8, number: usize, opening: Cents) -> BankStatement {
        let mut entries: Vec<Cents> = (0..rng.usize(1..5)).map(|_| rng.i64(-1_000_000_000..1_000_000_000)).collect();
        // Two entries may be alike.
        entries.extend(rng.bool().then_some(entries[0]));
        BankStatement { account, day, number, opening, entries }
    }

    pub fn closing(&self) -> Cents {
        self.opening + self.entries.iter().sum::<Cents>()
    }

    /// Its closing balance is `off` by so much. An odd amount is written as a reversal.
    pub fn mt940(&self, per_page: usize, off: Cents) -> Vec<String> {
        let (BankStatement { account, day, number, .. }, mut reached) = (self, self.opening);
        let balance = |cents| format!("{}2401{day:02}EUR{}", side(cents, ["C", "D"]), size(cents, ','));
        let entry = |&cents: &Cents| {
            let mark = side(cents, if cents % 2 == 0 { ["C", "D"] } else { ["RD", "RC"] });
            format!(":61:2401{day:02}01{day:02}{mark}{}NTRFNONREF\n:86:A payment\n", size(cents, ','))
        };
        let pages: Vec<_> = self.entries.chunks(per_page).collect();
        let page = |(nth, entries): (usize, &&[Cents])| {
            let (opening, is_last) =
                (format!(":60{}:{}", if nth == 0 { 'F' } else { 'M' }, balance(reached)), nth + 1 == pages.len());
            reached += entries.iter().sum::<Cents>();
            let closing =
                if is_last { format!(":62F:{}", balance(reached + off)) } else { format!(":62M:{}", balance(reached)) };
            let entries: String = entries.iter().map(entry).collect();
            in_envelope(
                940,
                &format!(":20:R{number}\n:25:{account}\n:28C:{number}/{}\n{opening}\n{entries}{closing}\n", nth + 1),
            )
        };
        pages.iter().enumerate().map(page).collect()
    }

    pub fn camt053(&self, off: Cents) -> String {
        let (BankStatement { account, number, .. }, date) = (self, format!("<Dt>2024-01-{:02}</Dt>", self.day));
        let amount = |cents| {
            format!(
                "<Amt Ccy=\"EUR\">{}</Amt><CdtDbtInd>{}</CdtDbtInd>",
                size(cents, '.'),
                side(cents, ["CRDT", "DBIT"])
            )
        };
        let balance = |code, cents| {
            format!("<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{}<Dt>{date}</Dt></Bal>\n", amount(cents))
        };
        let entry =
            |&cents: &Cents| format!("<Ntry>{}<Sts>BOOK</Sts><BookgDt>{date}</BookgDt></Ntry>\n", amount(cents));
        let head = format!("<Id>{number}</Id><Acct><Id><IBAN>{account}</IBAN></Id><Ccy>EUR</Ccy></Acct>\n");
        let (balances, entries) = (
            balance("OPBD", self.opening) + &balance("CLBD", self.closing() + off),
            String::from_iter(self.entries.iter().map(entry)),
        );
        format!("<Document><BkToCstmrStmt><Stmt>{head}{balances}{entries}</Stmt></BkToCstmrStmt></Document>\n")
    }

    pub fn bai2(&self, off: Cents) -> String {
        let (BankStatement { account, day, number, opening, .. }, closing) = (self, self.closing() + off);
        let entries: String = self
            .entries
            .iter()
            .map(|&cents| format!("16,{},{},Z,,,A payment\n", side(cents, ["195", "495"]), cents.abs()))
            .collect();
        let (total, count) =
            (opening + closing + self.entries.iter().map(|cents| cents.abs()).sum::<Cents>(), self.entries.len() + 3);
        let head = format!("01,BANK,US,2401{day:02},0600,{number},,,2/\n02,US,BANK,1,2401{day:02},,EUR,2/\n");
        let ends = format!("49,{total},{count}/\n98,{total},1,{}/\n99,{total},1,{}/\n", count + 2, count + 4);
        format!("{head}03,{account},,010,{opening},,/\n88,015,{closing},,/\n{entries}{ends}")
    }
}
