// Package campaign is one test, for Linux: many clients work through the real
// binary while its links are cut and it is reloaded and killed. Then what the
// clients were told, what the nodes saw, the files and the audit log are held
// against each other. docs/testing.md has the method and the figures.
package campaign
