import { globSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from '@jest/globals'

const ROOT = fileURLToPath(new URL('.', import.meta.url))
const readSource = (path) => readFileSync(ROOT + path, 'utf8')
const listSources = (pattern) =>
  globSync(pattern, { cwd: ROOT })
    .map((path) => path.replaceAll('\\', '/'))
    .filter((path) => !/\.test\.ts$|\/test-support\//.test(path))

/** Each name that a file imports or re-exports by a relative path. The name is `*` where it takes the whole module. */
function listImports(path) {
  const pattern = /(?:\{([^{}]*)\} from |from |import ?\(?)'(\.[^']*)'/g
  return [...readSource(path).matchAll(pattern)].flatMap(([, names = '*', specifier]) =>
    names.match(/(?<=^|,)[^,]*[\w*]/g).map((name) => ({
      module: posix.join(posix.dirname(path), specifier),
      name: name.trim().replace(/^type | as .*/g, ''),
    })),
  )
}

test('millrace/spi exports every name that a connector imports from outside its own directory', () => {
  const exported = new Set(listImports('spi.ts').map(({ module, name }) => `${module} ${name}`))
  const imports = listSources('connectors/*/**/*.ts').flatMap((path) =>
    listImports(path)
      .filter(({ module }) => !module.startsWith(`connectors/${path.split('/')[1]}/`))
      .map((entry) => ({ path, ...entry })),
  )
  expect(imports).toContainEqual(expect.objectContaining({ module: 'core/util/errors.ts', name: 'MillraceError' }))
  expect(
    imports.filter(({ module, name }) => !exported.has(`${module} ${name}`) && !exported.has(`${module} *`)),
  ).toEqual([])
})

test('millrace or millrace/spi exports every name that rules/ imports from outside its own directory', () => {
  const exported = new Set(['index.ts', 'spi.ts'].flatMap(listImports).map(({ module, name }) => `${module} ${name}`))
  const imports = listSources('rules/**/*.ts')
    .flatMap(listImports)
    .filter(({ module }) => !module.startsWith('rules/'))
  expect(imports).toContainEqual({ module: 'core/util/errors.ts', name: 'MillraceError' })
  expect(
    imports.filter(({ module, name }) => !exported.has(`${module} ${name}`) && !exported.has(`${module} *`)),
  ).toEqual([])
})

test('core/spi declares types only', async () => {
  const paths = listSources('core/spi/*.ts')
  expect(paths).toContain('core/spi/source.ts')
  for (const path of paths) expect([path, Object.keys(await import(ROOT + path))]).toEqual([path, []])
})
