import { readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { fileURLToPath } from 'node:url'

export interface PackageJson {
  name?: string
  version?: string
  description?: string
  type?: string
  bin?: Record<string, string>
  scripts?: Record<string, string>
  dependencies?: Record<string, string>
  devDependencies?: Record<string, string>
}

const path = fileURLToPath(import.meta.resolve('millrace/package.json'))

/** Where this copy of Millrace is installed or checked out. */
export const PACKAGE_ROOT = dirname(path)
export const OWN_PACKAGE = JSON.parse(readFileSync(path, 'utf8')) as Required<PackageJson>
