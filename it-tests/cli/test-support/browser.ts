import { join } from 'node:path'
import { chromium, type Browser, type Page } from 'playwright-core'
import { findProgram } from '../../services/index.ts'
import { waitFor } from '../../support/index.ts'

export async function launchBrowser(): Promise<Browser> {
  return chromium.launch({ executablePath: await findProgram('chromium'), args: ['--disable-gpu', '--disable-quic'] })
}

/** Waits until the text of the element `selector` contains or matches `expected`, and returns that text. */
export function waitForText(page: Page, selector: string, expected: string | RegExp): Promise<string> {
  const readIfMatching = async (): Promise<string> => {
    const text = (await page.textContent(selector, { timeout: 1000 }))!
    if (typeof expected === 'string' ? text.includes(expected) : expected.test(text)) return text
    throw new Error(`it has '${text.slice(0, 500)}'`)
  }
  return waitFor(readIfMatching, { what: `${String(expected)} in ${selector}` })
}

/** Saves a screenshot if SCREENSHOT_DIRECTORY is set. */
export async function saveScreenshot(page: Page, name: string): Promise<void> {
  const directory = process.env.SCREENSHOT_DIRECTORY
  if (directory) await page.screenshot({ path: join(directory, `${name}.png`), fullPage: true })
}
