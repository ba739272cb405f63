// Adds up jest's reports. A step that failed with no failed test to show for it, such as lint, counts as a failure.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

const [failedSteps, directory] = process.argv.slice(2)
const reports = readdirSync(directory).map((name) => JSON.parse(readFileSync(join(directory, name), 'utf8')))
const total = (count) => reports.reduce((sum, report) => sum + report[count], 0)
const failed = Math.max(total('numFailedTests') + total('numRuntimeErrorTestSuites'), Number(failedSteps))

console.log(`${total('numPassedTests')} passed, ${failed} failed`)
process.exitCode = failed > 0 ? 1 : 0
