package command

import (
	"encoding/base64"
	"encoding/binary"
	"strings"
	"unicode/utf16"

	"xops/sshx"
)

var (
	// PowerShell also ends a string at a typographic quote.
	powerShellEscapes = strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")

	cmdEscapes = strings.NewReplacer(
		"^", "^^", "&", "^&", "|", "^|", "<", "^<", ">", "^>",
		"(", "^(", ")", "^)", "%", "^%", "!", "^!", `"`, `^"`,
	)
)

// cmdLine has cmd run text.
func cmdLine(text string) string {
	if strings.HasPrefix(text, `"`) {
		text = `"` + text + `"` // cmd /c strips one pair
	}
	return "cmd.exe /d /c " + cmdEscapes.Replace(text)
}

// powerShellLine has a Windows shell start PowerShell. No word of it needs quotes.
func powerShellLine(c Command) string {
	line := strings.Join(powerShellArgv(c), " ")
	if c.Shell.Dialect == sshx.DialectPowerShell {
		return "& " + line + "; exit $LASTEXITCODE"
	}
	return line
}

func powerShellArgv(c Command) []string {
	program := c.Shell.Interpreter
	if program == "powershell" || c.Shell.Dialect == sshx.DialectCmd {
		program += ".exe"
	}
	return []string{
		program, "-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-ExecutionPolicy", "Bypass",
		"-EncodedCommand", encodeForPowerShell(powerShellScript(c)),
	}
}

// powerShellScript wraps the text so that an error stops it, and a native
// program's status becomes the exit code. The text is parsed apart, so it may
// start with param or using.
func powerShellScript(c Command) string {
	script := "$ErrorActionPreference='Stop';$ProgressPreference='SilentlyContinue';$global:LASTEXITCODE=0;"
	script += "try{[Console]::OutputEncoding=New-Object Text.UTF8Encoding $false}catch{};"
	script += "try{"
	if c.Cwd != "" {
		script += "Set-Location -LiteralPath '" + powerShellEscapes.Replace(c.Cwd) + "';"
	}
	script += "& ([scriptblock]::Create('" + powerShellEscapes.Replace(c.Text) + "'))|Out-Default"
	script += "}catch{[Console]::Error.WriteLine($_);exit 1};"
	return script + "exit $LASTEXITCODE"
}

func encodeForPowerShell(script string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(script)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return base64.StdEncoding.EncodeToString(data)
}
