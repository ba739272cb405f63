import { MillraceError } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'
import type { SubjectStrategy } from './options.ts'

export type SubjectNamer = Exclude<SubjectStrategy, string>

export function createSubjectNamer(strategy: SubjectStrategy | undefined, owner: string): SubjectNamer {
  if (typeof strategy === 'function') return strategy
  const name = checkOneOf(strategy ?? 'topic', ['topic', 'record', 'topic-record'], `${owner}'s subjectStrategy`)
  return ({ topic, part, recordName }) => {
    if (name === 'topic') return `${topic}-${part}`
    if (recordName) return name === 'record' ? recordName : `${topic}-${recordName}`
    throw new MillraceError('INVALID_OPTION', `The '${name}' strategy needs a schema that has a name, or a title`)
  }
}

/** Matches the context in a qualified subject, such as `:.staging:orders-value`. */
const CONTEXT_PREFIX = /^:\.[^:]+:/

/** Puts `subject` in the context of `parentSubject`, unless it names a context other than the default one. */
export function qualifySubject(subject: string, parentSubject: string): string {
  const context = CONTEXT_PREFIX.exec(parentSubject)?.[0]
  return context === undefined || CONTEXT_PREFIX.test(subject) ? subject : context + subject.replace(/^:\.:/, '')
}
