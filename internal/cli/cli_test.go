package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
)

// startBroker points the commands at a new broker.
func startBroker(t *testing.T) *server.Server {
	s, err := server.Start(server.Config{HTTP: "127.0.0.1:0", Broker: broker.Options{Storage: broker.Storage{Dir: t.TempDir()}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Setenv("FERRY_URL", s.HTTP)
	t.Setenv("FERRY_USER", "guest")
	t.Setenv("FERRY_PASSWORD", "")
	return s
}

// ferry runs a command, checks its exit code and part of its remarks, and returns its output.
func ferry(t *testing.T, stdin string, code int, remark string, args ...string) string {
	t.Helper()
	var out, remarks strings.Builder
	got := run(t.Context(), args, &console{strings.NewReader(stdin), &out, &remarks})
	if got != code || !strings.Contains(remarks.String(), remark) {
		t.Errorf("ferry %q: exit %d with %q, want %d with %q", args, got, &remarks, code, remark)
	}
	return out.String()
}

func wantOutput(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestUserCommands(t *testing.T) {
	s := startBroker(t)
	wantOutput(t, ferry(t, "\ufeffone two\r\n", 0, "Added", "user", "add", "a/b", "--password-stdin"), "")
	ferry(t, "other", 1, "exists already", "user", "add", "a/b", "--password-stdin")
	ferry(t, "", 0, "", "user", "set-tags", "a/b", "monitoring", "x")
	if _, err := s.Broker.Login("a/b", "one two"); err != nil {
		t.Errorf("the first password did not survive: %v", err)
	}
	ferry(t, "three\n", 0, "Changed", "user", "set-password", "a/b", "--password-stdin")
	if _, err := s.Broker.Login("a/b", "three"); err != nil {
		t.Error(err)
	}
	wantOutput(t, ferry(t, "", 0, "", "user", "list"), "NAME   TAGS\na/b    monitoring,x\nguest  administrator\n")
	ferry(t, "", 0, "configure '.*', write '.*' and read '.*'", "user", "grant", "a/b", "/")
	ferry(t, "", 0, "configure '', write '' and read ''", "user", "grant", "a/b", "/", "--read=")
	ferry(t, "", 0, "", "user", "grant", "a/b", "/", "--read", "^q")
	wantOutput(t, ferry(t, "", 0, "", "user", "permissions", "a/b"), "USER  NAMESPACE  CONFIGURE  WRITE  READ\na/b   /          -          -      ^q\n")
	ferry(t, "", 0, "", "user", "revoke", "a/b", "/")
	ferry(t, "", 1, "has no permission", "user", "revoke", "a/b", "/")
	ferry(t, "y\n", 1, "--yes", "user", "delete", "a/b")
	ferry(t, "", 0, "Deleted", "user", "delete", "a/b", "--yes")
	ferry(t, "", 1, `no user "a/b"`, "user", "set-tags", "a/b")
}

func TestNamespaceCommands(t *testing.T) {
	startBroker(t)
	const description = "\x1b[2J\nforged\trow"
	ferry(t, "", 0, "Added", "namespace", "add", "..", "--description", description)
	ferry(t, "", 1, "exists already", "namespace", "add", "..")
	wantOutput(t, ferry(t, "", 0, "", "namespace", "list"),
		"NAME  QUEUE TYPE  TAGS  DESCRIPTION\n..    classic     -     \\x1b[2J\\nforged\\trow\n/     classic     -     -\n")
	var list []struct{ Description string }
	if err := json.Unmarshal([]byte(ferry(t, "", 0, "", "namespace", "list", "--json")), &list); err != nil || len(list) != 2 || list[0].Description != description {
		t.Errorf("got %q, %v", list, err)
	}
	ferry(t, "", 1, "--yes", "namespace", "delete", "..")
	ferry(t, "", 0, "Deleted", "namespace", "delete", "..", "-y")
	ferry(t, "", 1, `no namespace ".."`, "user", "grant", "guest", "..")
}

func TestErrorsSayWhatToDo(t *testing.T) {
	startBroker(t)
	ferry(t, "secret", 1, "--password-stdin", "user", "add", "app")
	ferry(t, "\n", 1, "one line", "user", "add", "app", "--password-stdin")
	ferry(t, "", 2, "cannot be empty", "user", "delete", "", "--yes")
	ferry(t, "", 2, "HTTP address", "user", "list", "--url", "amqp://127.0.0.1")
	ferry(t, "", 1, "invalid read pattern", "user", "grant", "guest", "/", "--read", "(")
	other := httptest.NewServer(http.NotFoundHandler())
	ferry(t, "", 1, "check --url", "user", "list", "--url", other.URL)
	other.Close()
	ferry(t, "", 1, "start one with ferry serve", "user", "list", "--url", other.URL)
	ferry(t, "secret", 0, "", "user", "add", "app", "--password-stdin")
	t.Setenv("FERRY_PASSWORD", "secret")
	ferry(t, "", 1, "refused the login", "user", "list")
	ferry(t, "", 1, "as an administrator", "user", "list", "--user", "app")
}

func TestExamplesInHelpRun(t *testing.T) {
	startBroker(t)
	// In this order, each example finds what the ones before it have made.
	for _, command := range []string{
		"user", "user add", "user set-password", "user set-tags", "user grant", "user permissions", "user revoke", "user delete",
		"namespace", "namespace add", "namespace delete",
	} {
		_, examples, found := strings.Cut(ferry(t, "", 0, "", strings.Fields(command+" --help")...), "Examples:\n\n")
		if examples, _, _ = strings.Cut(examples, "\n\n"); !found {
			t.Errorf("ferry %s has no examples", command)
		}
		for line := range strings.Lines(examples) {
			_, line, _ = strings.Cut(line, "ferry ")
			var args []string
			for i, part := range strings.Split(line, "'") {
				if i%2 == 1 {
					args = append(args, part)
				} else {
					args = append(args, strings.Fields(part)...)
				}
			}
			ferry(t, "secret\n", 0, "", args...)
		}
	}
}

func TestServeFlagsAreDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := kong.Trace(newParser(), []string{"serve"})
	if err != nil {
		t.Fatal(err)
	}
	for _, flag := range parsed.Selected().Flags {
		variable := "FERRY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if len(flag.Envs) != 1 || flag.Envs[0] != variable {
			t.Errorf("--%s has the variables %q, want %s", flag.Name, flag.Envs, variable)
		}
		row := "| `--" + flag.Name + "` | `" + variable + "` |"
		if flag.Default != "" {
			row += " `" + flag.Default + "` |"
		}
		if !strings.Contains(string(page), row) {
			t.Errorf("docs/configuration.md lacks the row %s", row)
		}
	}
}
