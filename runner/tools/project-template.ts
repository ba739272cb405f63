import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { OWN_PACKAGE, PACKAGE_ROOT, type PackageJson } from '../package.ts'
import { resolveDependencySource } from './dependency-source.ts'

const TEMPLATE_DIRECTORY = join(PACKAGE_ROOT, 'template')
/** Template files that are skipped if the project already has them. */
const OPTIONAL_FILES = ['.gitignore', 'README.md', 'tsconfig.json']
const CODE_FILE_PATTERN = /\.js$|^(src|lib|app|bin|dist)$/
const SCRIPTS = {
  start: 'millrace run local.ts',
  'start:kafka':
    'millrace run job.ts --brokers localhost:9092 --state redis://localhost:6379 --checkpoints kafka --ui 8080',
  test: 'tsx --test *.test.ts',
  typecheck: 'tsc',
}

/** Copies the template into the absolute path `project`, and creates or extends its package.json. Overwrites no file. */
export function createProject(project: string): void {
  try {
    writeProjectFiles(project)
  } catch (error) {
    if (error instanceof MillraceError) throw error
    throw new MillraceError('INVALID_OPTION', `Cannot make a project in ${project}: ${getErrorMessage(error)}`)
  }
}

function writeProjectFiles(project: string): void {
  // npm leaves a file named .gitignore out of a package.
  const files = readdirSync(TEMPLATE_DIRECTORY).map((source) => ({
    source,
    name: source.replace(/^gitignore$/, '.gitignore'),
  }))
  const existsInProject = ({ name }: { name: string }): boolean => existsSync(join(project, name))
  const conflictingFile = files.find((file) => existsInProject(file) && !OPTIONAL_FILES.includes(file.name))
  if (conflictingFile) {
    throw new MillraceError(
      'INVALID_OPTION',
      `${project} already has a ${conflictingFile.name}. Name a new directory: millrace init my-job`,
    )
  }
  mkdirSync(project, { recursive: true })
  const path = join(project, 'package.json')
  const existing = existsSync(path) ? (JSON.parse(readFileSync(path, 'utf8').trim()) as PackageJson) : {}
  writeFileSync(path, `${JSON.stringify(createPackageJson(project, existing), undefined, 2)}\n`)
  for (const file of files)
    if (!existsInProject(file)) copyFileSync(join(TEMPLATE_DIRECTORY, file.source), join(project, file.name))
}

function createPackageJson(project: string, existing: PackageJson): object {
  // Setting `"type": "module"` would change how existing CommonJS files load.
  const hasCommonJs = existing.type !== 'module' && readdirSync(project).some((name) => CODE_FILE_PATTERN.test(name))
  if (hasCommonJs) {
    throw new MillraceError(
      'INVALID_OPTION',
      `${project} holds CommonJS code, and a job is an ES module. Name a new directory: millrace init my-job`,
    )
  }
  const { zod, tsx, typescript, '@types/node': nodeTypes } = OWN_PACKAGE.devDependencies
  // The script that npm init writes only fails.
  const scripts = Object.entries(existing.scripts ?? {}).filter(([, script]) => !script.includes('no test specified'))
  return {
    name:
      basename(project)
        .toLowerCase()
        .replace(/[^a-z\d]+/g, '-')
        .replace(/^-|-$/g, '') || 'job',
    private: true,
    ...existing,
    type: 'module',
    scripts: { ...SCRIPTS, ...Object.fromEntries(scripts) },
    dependencies: {
      millrace: existing.dependencies?.millrace ?? resolveDependencySource(project),
      zod,
      ...existing.dependencies,
    },
    devDependencies: { '@types/node': nodeTypes, tsx, typescript, ...existing.devDependencies },
  }
}
