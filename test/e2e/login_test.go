//go:build unix

package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var generated = regexp.MustCompile(`Password  (\S+)\n`)

func (n *node) wantNoGeneratedPassword() {
	n.t.Helper()
	if generated.MatchString(n.out.String()) {
		n.t.Error("a password was printed")
	}
}

func TestExposedListenerShutsGuestOut(t *testing.T) {
	for _, exposed := range []string{"--amqp=0.0.0.0:0", "--http=0.0.0.0:0"} {
		dir := t.TempDir()
		n := serve(t, dir, exposed)
		made := generated.FindStringSubmatch(n.out.String())
		if made == nil {
			t.Fatal("no password was printed")
		}
		n.wantLogin("guest", "guest", false)
		n.wantLogin("admin", made[1], true)
		n.stop()
		wantNowhere(t, made[1], dir, n.log.String())

		n = serve(t, dir, exposed)
		n.wantNoGeneratedPassword()
		n.wantLogin("admin", made[1], true)
		n.stop()

		n = serve(t, dir)
		n.wantLogin("guest", "guest", true)
	}
}

func TestExistingAdministratorIsEnough(t *testing.T) {
	dir := t.TempDir()
	n := serve(t, dir)
	n.manage("user", "set-password", "guest", "--password-stdin")
	n.stop()
	wantNowhere(t, secret, dir, n.log.String())
	n = serve(t, dir, "--amqp=0.0.0.0:0")
	n.wantNoGeneratedPassword()
	n.wantLogin("guest", "guest", false)
	n.wantLogin("guest", secret, true)
}

func TestAdminPasswordShutsGuestOutForGood(t *testing.T) {
	dir := t.TempDir()
	n := serve(t, dir, "FERRY_ADMIN_USER=ops", "FERRY_ADMIN_PASSWORD="+secret, "--log-level=debug")
	n.wantLogin("guest", "guest", false)
	n.wantLogin("ops", secret, true)
	n.stop()
	wantNowhere(t, secret, dir, n.out.String()+n.log.String())

	n = serve(t, dir)
	n.wantNoGeneratedPassword()
	n.wantLogin("guest", "guest", false)
	n.wantLogin("ops", secret, true)
	n.stop()

	n = serve(t, dir, "FERRY_ADMIN_USER=ops", "FERRY_ADMIN_PASSWORD=another", "--amqp=0.0.0.0:0")
	n.wantLogin("ops", secret, false)
	n.wantLogin("ops", "another", true)
}

func wantNowhere(t *testing.T, password, dir, printed string) {
	t.Helper()
	if strings.Contains(printed, password) {
		t.Error("the password was printed")
	}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(password)) {
			t.Errorf("the password is in %s", path)
		}
		return err
	}))
}
