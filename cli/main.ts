#!/usr/bin/env node
import { enableCompileCache } from 'node:module'
import { findProjectCommand } from './project-copy.ts'

enableCompileCache()
await import(findProjectCommand(process.argv.slice(2)) ?? './command-line.js')
