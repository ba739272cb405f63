import { getErrorMessage } from '../../core/util/errors.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { CodecListener } from './language.ts'

/** Logs the warnings of the codecs of one subject. */
export class CodecWarnings {
  private firstTypeName: string | undefined
  private hasWarnedOfTypes = false

  constructor(
    private readonly topic: string,
    private readonly log: Logger | undefined,
  ) {}

  createListener(schemaTitle: string): CodecListener {
    const { topic, log } = this
    return {
      onUnnamedType: (typeName) => this.checkTypeName(typeName),
      onUnusableSchema: (error) =>
        log?.warn(
          { topic },
          `Records of topic '${topic}' are not validated, since ${schemaTitle} cannot be compiled: ${getErrorMessage(error)}`,
        ),
    }
  }

  private checkTypeName(typeName: string): void {
    const { topic } = this
    this.firstTypeName ??= typeName
    if (this.hasWarnedOfTypes || typeName === this.firstTypeName) return
    this.hasWarnedOfTypes = true
    this.log?.warn(
      { topic },
      `Topic '${topic}' has records of several types, such as ${this.firstTypeName} and ${typeName}, and the decoded ` +
        'values do not name their type, so a sink would write them all as one. Set typeField on the formats of both',
    )
  }
}
