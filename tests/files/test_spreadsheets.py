"""Lists as spreadsheets, bc and people write them, and arrays with masks."""

import numpy as np
import pytest

import warpmath as wm
from warpmath import InputError

from samples import KINDS

CLEAN = [97, 1009, 1234577]
ERRORS = "#ERROR! #SPILL! #NV #N/A #N/D #DIV/0! #WERT! #¡VALOR! #¿NOMBRE? #ЗНАЧ! #CALC! #NV;;"
ERRORS += " #Error #Div/0! #Name?"
ROUNDED = '1.23457E+19 1,23457E+19 "1,23457E+19" 1.23E+05 1E+20 1e+05 1.23457E19 9007199254740992.0'
DATES = "2024-05-03 2024/04/02 04.05.2024 5/3/2024 30-05-24 24-05-03 2024-05 3-May-24 12:30"


@pytest.fixture
def read(tmp_path):
    def read(kind, text):
        (tmp_path / "file").write_bytes(text.encode())
        return KINDS[kind].read(tmp_path / "file")

    return read


@pytest.mark.parametrize("kind", ["numbers", "primes", "drop-in"])
@pytest.mark.parametrize(
    "text",
    [
        *(f"{header}\n97\n1009\n1234577" for header in ("n", "Number", '"p"', "value,", "Column1")),
        '"n"\r\n"97"\r\n"1009"\r\n"1234577"\r\n',
        "n,,\n97,,\n,,\n1009,\n1234577,,",
        "sep=;\nMy own primes;;\nn;;\n97;;\n;;\n1009;\n1234577;",
        "n\n97\n1009\nn\n1234577",
        'n\n97\n"1,009"\n"1,234,577"',
        "97\n1'009\n1\u202f234\u202f577",
        "97\n10\\\r\n09\r\n12\\\n345\\\n77",
        '="97"\n\'1009\n"1234577" ,',
        'n,remark\n97,small\n1009,\n1234577,"large, and last"',
        '#comment\n#TODO\n#100!\n#6/3\n#####\n# NV\n#####\n97\n"# one, two"\n#\n1009\n1234577',
        "\uff19\uff17\n1009\n1234577",
    ],
)
def test_ordinary_files_give_the_clean_result(read, kind, text):
    assert read(kind, text) == CLEAN


@pytest.mark.parametrize("kind", ["numbers", "primes"])
@pytest.mark.parametrize(
    "text",
    [
        "97\n1.009\n1.234.577",
        "97\n1 009\n1 234 577",
        "97,00;\n1.009,00;\n1.234.577,00;",
        "97.0\n1009.00\n1.234577000000000000e+06",
        ",n\n,97\n,1009\n,1234577",
        "97\tsmall\n1009\n1234577\tlarge",
    ],
)
def test_forms_that_gmp_ecms_grammar_would_read_otherwise(read, kind, text):
    assert read(kind, text) == CLEAN


def test_one_row_settles_the_grouping_of_all(read):
    assert read("numbers", "1,234\n101,103,107\n1,000,003") == [1234, 101103107, 1000003]
    assert read("numbers", "123.000\n1.234.567") == [123000, 1234567]


@pytest.mark.parametrize(
    ("row", "value"),
    [
        ("11e6", 11_000_000),
        ("2.5E3", 2500),
        ("1590.4e6", 1_590_400_000),
        ("1.2345678901234567891E+19", 12345678901234567891),
        ("12345678901234567891.0", 12345678901234567891),
        ("2^64-59", 2**64 - 59),
        ("1000-1", 999),
        ("2048-1", 2047),
        ("10^20-10-1", 10**20 - 11),
        ("60/5/2", 6),
        ("2024 - 05 - 03", 2016),
        ("Phi(3,10)", 111),
        ('"Phi(3,10)",', 111),
        ("Phi(3, 10),,", 111),
        ("7#,", 210),
    ],
)
def test_expressions_that_are_meant(read, row, value):
    assert read("numbers", f"15\n{row}\n") == [15, value]


def test_a_quoted_number_may_be_longer_than_the_csv_modules_cells(read):
    assert read("numbers", f'"1{"0" * 200_000}",\n') == [10**200_000]


@pytest.mark.parametrize("kind", ["numbers", "primes"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        *((row, "spreadsheet's error") for row in [*ERRORS.split(), '"#N/A"', "Err:502"]),
        *((row, "looks rounded") for row in ROUNDED.split()),
        *((row, "date or a time") for row in [*DATES.split(), '"2024-05-03 12:00",']),
        *((row, "may group thousands") for row in ("123.000", "1,234", '"1,000"', "1 234 567")),
        *((row, "2 columns") for row in ("91,97", "91;97", "91\t97", "91,#N/A", "1,NaN")),
        ("101,103,107", "part several numbers"),
        ("12,34", "decimal comma"),
        ("91 97", "several numbers"),
        ("#####", "does not fit its column"),
        ("NaN", "missing value"),
        ("12\\", "ends in a backslash"),
        ("12\\\n\n34", "ends in a backslash"),
        ('"12"34', "not a row of CSV"),
    ],
)
def test_refusals_name_the_line_and_the_cause(read, kind, row, cause):
    for before in ("", "101\n"):
        with pytest.raises(InputError, match=f"file, line {1 + bool(before)}: .*{cause}"):
            read(kind, f"{before}{row}\n")


def test_numbers_keep_to_one_column(read):
    for text in ("91,\n,97", "count,2\n91\n97", "91\nTotal,91"):
        with pytest.raises(InputError, match=r"line 2: .*another column"):
            read("numbers", text)
    with pytest.raises(InputError, match=r"line 2: .*2 columns"):
        read("numbers", "id,n\n1,234\n2,000,003\n")


@pytest.mark.parametrize("kind", ["drop-in", "candidates", "typed", "libfes", "solution"])
@pytest.mark.parametrize("error", ERRORS.split())
def test_no_reader_takes_an_error_for_a_comment(read, kind, error):
    with pytest.raises(InputError, match=r"line \d: .*spreadsheet's error"):
        read(kind, f"{KINDS[kind].text}{error}\n")


def test_the_drop_in_keeps_gmp_ecms_grammar(read):
    assert read("drop-in", "#####\n3.5.7;1 234 567\n2024-5") == [105, 1234567, 2019]


@pytest.mark.parametrize(
    "text",
    [
        '"ABC $a!$b // Sieved to 1,000"\n"100 -1"\n"101 +1"',
        "ABC $a!$b // Sieved to 1000,\n100,-1\n,\n101,1",
        "sep=;\nABC $a!$b // Sieved to 1000;;\n100;-1;\n101 +1;;",
    ],
)
def test_candidates_from_a_spreadsheet(read, text):
    assert read("candidates", text) == KINDS["candidates"].value


@pytest.mark.parametrize("text", ['"101"', "1;0;1;", '"1","0","1"\n,,', "x3,x2,x1\n1,0,1"])
def test_a_solution_from_a_spreadsheet(read, text):
    assert read("solution", text) == 0b101


@pytest.mark.parametrize("item", ["1.23457E+19", "2024-05-03\n", "123.000", "#N/A"])
def test_lists_of_strings(item):
    for call in (
        lambda: wm.factor_many(["91", item]),
        lambda: wm.ecm.run_many(["91", item], 10),
        lambda: wm.factorial.residues(5, ["7", item]),
    ):
        with pytest.raises(InputError, match=r"rounded|date|grouped|spreadsheet's error"):
            call()


def test_masked_values_are_refused():
    rows = np.ma.array([[0, 1, 0, 0, 0, 1]], mask=[[0, 1, 0, 0, 0, 0]])
    forms = np.ma.array(np.ones((1, 2, 2), int), mask=np.eye(2))
    numbers, one = np.ma.array([7, 11], mask=[0, 1]), np.ma.array(7, mask=True)
    for call in (
        lambda: wm.mq.solve(rows),
        lambda: wm.mq.convert([*rows]),
        lambda: wm.mq.convert([[*rows[0]]]),
        lambda: wm.mq.convert((forms, np.ones((1, 2)), np.ones(1))),
        lambda: wm.mq.convert((forms.data, forms[0, :1], np.ones(1))),
        lambda: wm.mq.convert(np.ma.array(["x*y", "x"], mask=[0, 1])),
        lambda: wm.factor(one),
        lambda: wm.factor_many(numbers),
        lambda: wm.ecm.run_many(numbers, 10),
        lambda: wm.factorial.residues(5, numbers),
        lambda: wm.factorial.residues(one, [11]),
        lambda: wm.factorial.sieve("5!+1", primes=numbers),
        lambda: wm.digits.search(below=9, allow=np.ma.array([0, 1], mask=[0, 1])),
    ):
        with pytest.raises(InputError, match="is masked"):
            call()
    with pytest.raises(InputError, match="must be 0 or 1"):
        wm.mq.verify("x*y", np.ma.array([0, 1], mask=[0, 1]))
    assert wm.mq.convert(np.ma.array(rows.data)) == wm.mq.convert(rows.data)


def test_a_data_frame_is_not_taken_for_its_columns_names():
    class Frame:
        columns = ("2", "3")

        def __iter__(self):
            return iter(self.columns)

        def to_numpy(self):
            return np.array([[0, 1, 0, 0, 0, 1]])

    assert wm.mq.convert(Frame()) == wm.mq.convert("x1*x2 + 1")
    with pytest.raises(InputError, match="pass one of its columns"):
        wm.factor_many(Frame())


@pytest.mark.parametrize("date", ["2024-05-03", "6/3/2024", "04.05.2024", "123.000"])
def test_the_drop_in_refuses_a_date_or_decimals(read, date):
    with pytest.raises(InputError, match=r"date|decimals"):
        read("drop-in", f"91\n{date}\n")
