package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func parseServe(t *testing.T, file string, args ...string) (serve, error) {
	path := filepath.Join(t.TempDir(), "ferry.toml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	parsed, err := newParser().Parse(append([]string{"serve", "--config", path}, args...))
	if err != nil {
		return serve{}, err
	}
	return parsed.Selected().Target.Interface().(serve), nil
}

func TestFileEncodings(t *testing.T) {
	const file = "# a comment\ndata = 'dépôt'\nhttp = \"\"\nmax_message_size = 1024\ndisk-free-limit = \"1.5 GB\"\n"
	windows := strings.ReplaceAll(file, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"plain": file, "CRLF": windows, "BOM": "\ufeff" + file, "UTF-16": wide} {
		got, err := parseServe(t, text)
		if err != nil || got.Data != "dépôt" || got.HTTP != "" || got.MaxMessageSize != 1024 || got.DiskFreeLimit != 1.5e9 {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestFileErrorsNameTheLine(t *testing.T) {
	for line, want := range map[string]string{
		`max_mesage_size = "1MiB"`:  `nearest valid key is "max-message-size"`,
		`AMQP = ""`:                 `nearest valid key is "amqp"`,
		`[http]`:                    "top level",
		`log.level = "info"`:        "top level",
		`amqp = 5672`:               `such as "127.0.0.1:5672"`,
		`max-message-size = true`:   `such as "128MiB"`,
		`max-message-size = 1MiB`:   `key = "value"`,
		`max-message-size = "1GiB"`: "512MiB",
		`max-message-size = 0`:      "out of range",
		`max-message-size = -1`:     "not a size",
		`disk-free-limit = "1,5GB"`: "not a size",
		`disk-free-limit = "31MiB"`: "at least 32MiB",
		`log-level = "loud"`:        "use debug",
		`log_format = "text"`:       "set twice",
		`admin-password = "x"`:      "FERRY_ADMIN_PASSWORD",
		`data = ""`:                 "must name a directory",
	} {
		_, err := parseServe(t, "log-format = 'json'\n\n"+line+"\n")
		if err == nil || !strings.Contains(err.Error(), "ferry.toml:3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 3 and %q", line, err, want)
		}
	}
}

func TestEmptyAddressOverridesTheFile(t *testing.T) {
	t.Setenv("FERRY_AMQP", "")
	got, err := parseServe(t, "amqp = '127.0.0.1:1'\nhttp = '127.0.0.1:2'", "--http", "")
	if err != nil || got.AMQP != "" || got.HTTP != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}
