import { readFileSync } from 'node:fs'

const { paths } = JSON.parse(readFileSync(new URL('tsconfig.json', import.meta.url), 'utf8')).compilerOptions

const shared = {
  testEnvironment: '<rootDir>/scripts/jest-environment.js',
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': [
      '@swc/jest',
      { jsc: { target: 'esnext', parser: { syntax: 'typescript' }, transform: { useDefineForClassFields: false } } },
    ],
  },
  moduleNameMapper: Object.fromEntries(
    Object.entries(paths).map(([name, [source]]) => [`^${name}$`, `<rootDir>/${source}`]),
  ),
  modulePathIgnorePatterns: ['<rootDir>/dist'],
}

export default {
  // Only for a test that hangs. On a busy machine, one that takes 6 s alone can take over two minutes.
  testTimeout: 300_000,
  // Most integration tests wait for servers and timeouts, so this many pay off even on two cores.
  maxWorkers: 3,
  testSequencer: '<rootDir>/scripts/jest-sequencer.js',
  projects: [
    {
      ...shared,
      displayName: 'unit',
      testMatch: ['<rootDir>/**/*.test.ts'],
      testPathIgnorePatterns: ['/node_modules/', '<rootDir>/it-tests/', '<rootDir>/template/'],
    },
    {
      ...shared,
      displayName: 'integration',
      testMatch: ['<rootDir>/it-tests/**/*.test.ts'],
      globalSetup: '<rootDir>/it-tests/services/jest-setup.js',
      globalTeardown: '<rootDir>/it-tests/services/jest-teardown.js',
    },
  ],
}
