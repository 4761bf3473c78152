"""The console in Firefox, over TLS, and across a login that expires."""

import shutil
import subprocess

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from conftest import HEADER, PASSWORD, ROOT

# Firefox has no business with any server but the test's.
QUIET = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
}


class Tab:
    def __init__(self, driver, url):
        self.driver, self.url = driver, url

    def find(self, path):
        """The first that can be used, once there is one."""

        def usable(driver):
            return next(
                (one for one in driver.find_elements(By.XPATH, path) if one.is_displayed() and one.is_enabled()), None
            )

        return WebDriverWait(self.driver, 120, 0.1, [StaleElementReferenceException]).until(usable, path)

    def see(self, text, within="//body"):
        self.find(f'{within}[contains(., "{text}")]')

    def press(self, name):
        self.find(f'//*[self::button or self::a][normalize-space() = "{name}"]').click()

    def field(self, label):
        return self.find(f'//*[@id = //label[. = "{label}"]/@for or @aria-label = "{label}"]')

    def log_in(self):
        self.field("User").send_keys("maria")
        self.field("Password").send_keys(PASSWORD, Keys.ENTER)


@pytest.fixture(scope="module")
def firefox():
    options = FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
    options.add_argument("--headless")
    # The certificate is the test's own.
    options.accept_insecure_certs = True
    for name, value in QUIET.items():
        options.set_preference(name, value)
    service = FirefoxService(shutil.which("geckodriver") or str(ROOT / "target/conda/bin/geckodriver"))
    with Firefox(options, service) as driver:
        driver.set_window_size(1400, 900)
        yield driver


@pytest.fixture
def tab(firefox, project):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*make.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=project.folder, check=True, capture_output=True
    )
    project.load("securities.csv", "security_id,name\nACME,Acme\n")
    project.load("positions.csv", HEADER + "GROWTH,2024-01-30,ACME,100,4000\nGROWTH,2024-01-31,ACME,100,4500\n")
    project.run("build")
    project.add_user("maria", "admin")
    server = project.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem")
    assert server.url.startswith("https://")
    yield Tab(firefox, server.url)
    firefox.get("about:blank")


def test_from_an_upload_through_its_undo_to_a_chart(tab, project):
    project.write("positions_late.csv", HEADER + "INCOME,2024-01-31,ACME,1,45\n")
    tab.driver.get(tab.url)
    tab.log_in()
    tab.see("GROWTH on 2024-01-31: fresh")
    tab.press("Month end")
    tab.see("GROWTH", "//main//table")
    tab.press("Loads")
    tab.field("Files").send_keys(str(project.folder / "positions_late.csv"))
    tab.press("Load")
    tab.find('//*[@role = "status"]//a').click()
    tab.press("Undo…")
    tab.see("INCOME", "//dialog//table")
    tab.press("Undo")
    tab.press("Done")
    assert project.rows("select distinct entity_id from warehouse.positions") == ["GROWTH"]

    tab.driver.get(f"{tab.url}/#/sql?chart=line")
    tab.find('//button[. = "fund_summary"]')
    tab.field("Query").send_keys("select effective_date, market_value from mart.fund_s", Keys.TAB)
    tab.press("Run")
    tab.see("4,500.00", "//figcaption")
    tab.driver.get(f"{tab.url}/#/timeline?table=securities&key.security_id=ACME")
    tab.see("is the only source with a value")


def test_a_login_that_expires_says_so_and_loses_no_draft(tab, project):
    settings = (project.folder / "ruleoff.toml").read_text()
    project.append("ruleoff.toml", "\n[serve]\nlogin_seconds = 2\n")
    tab.driver.get(f"{tab.url}/#/sql?query=select 6 * 7")
    tab.log_in()
    tab.see("Your login has ended")
    project.write("ruleoff.toml", settings + "\n[serve]\nlogin_seconds = 590\n")
    tab.log_in()
    tab.see("Your login ends within")
    tab.press("Run")
    tab.see("42", "//table")
