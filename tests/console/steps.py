"""What a person does on any of the console's pages."""

from playwright.sync_api import expect


def follow(tab, name):
    tab.get_by_role("link", name=name).first.click()
    tab.wait_for_load_state()


def fill(tab, **values):
    for name, value in values.items():
        tab.locator(f"main [name={name}]:not([type=hidden])").fill(value)


def choose_file(tab, content):
    tab.locator("[type=file]").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    expect(tab.get_by_role("region", name="First rows")).to_be_visible()


def row(tab, name):
    return tab.get_by_role("row").filter(has=tab.get_by_role("rowheader", name=name)).get_by_role("cell")
