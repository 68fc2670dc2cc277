// Draws icon.png from icon.svg, since an extension's icon may not be an SVG. CHROMIUM is its path.
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const page = await browser.newPage();
await page.goto(pathToFileURL("icon.svg").href);
await page.locator("svg").screenshot({ path: "icon.png", omitBackground: true });
await browser.close();
