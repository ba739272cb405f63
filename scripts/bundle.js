// Bundles the sources into a few files, and inlines constants. Node then starts faster, and V8, which cannot
// constant-fold an imported binding, generates faster code.
import { posix, relative, sep } from 'node:path'
import { build } from 'rolldown'
import { listEntryPoints } from './entry-points.js'

/** Modules that are loaded by URL, and so keep their paths, as the package's exports do. */
const LOADED_BY_URL = [
  'cli/main',
  'cli/command-line',
  'connectors/kafka/storage/descriptor',
  'runner/alerts/job',
  'runner/cluster/worker',
  'runner/workers/worker',
  'state/backends/heap',
  'state/backends/redis/descriptor',
  'state/backends/rocksdb/descriptor',
  'state/storage/directory',
  'state/storage/memory',
  'state/storage/s3/descriptor',
]

/** Modules that a user's bundler may copy. They import nothing, and need their real `import.meta.url`. */
const BUNDLE_GUARD = 'core/util/bundle-guard'
const INSTALLED_MODULE_LOADER = 'core/util/load-installed'

const DIST = '<dist>'

/** Rewrites `import.meta.url` to the URL that the module would have if it were not bundled. */
const keepModuleUrls = {
  name: 'keep-module-urls',
  transform(code, id) {
    const path = relative('.', id).replaceAll(sep, '/').replace(/\.ts$/, '.js')
    return code.replaceAll('import.meta.url', `new URL('${DIST}/${path}', import.meta.url).href`)
  },
  renderChunk: (code, { fileName }) => code.replaceAll(DIST, posix.relative(posix.dirname(fileName), '.') || '.'),
}

export async function bundle() {
  const exported = listEntryPoints().map((entry) => /^\.\/dist\/(.+)\.js$/.exec(entry.default)[1])
  const importGuard = ({ name, isEntry }) =>
    isEntry && exported.includes(name) ? `import './${posix.relative(posix.dirname(name), BUNDLE_GUARD)}.js'` : ''
  await build({
    input: Object.fromEntries([...exported, ...LOADED_BY_URL].map((name) => [name, `./${name}.ts`])),
    platform: 'node',
    external: (id, _importer, isResolved) => !isResolved && !id.startsWith('.'),
    optimization: { inlineConst: { mode: 'all', pass: 3 } },
    plugins: [keepModuleUrls],
    output: { dir: 'dist', chunkFileNames: 'chunks/[name].js', minify: false, banner: importGuard },
  })
  for (const name of [BUNDLE_GUARD, INSTALLED_MODULE_LOADER])
    await build({ input: `./${name}.ts`, platform: 'node', output: { file: `dist/${name}.js` } })
}
