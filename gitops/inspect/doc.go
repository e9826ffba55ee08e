// Package inspect judges manifests on disk, and writes nothing. [Scan] says what a
// target could do with each folder, and [Check] whether an API server would accept
// the custom resources there. Both read files by the same rules as the writer.
package inspect
